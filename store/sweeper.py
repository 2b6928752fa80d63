"""Deletes the records of products that have long been withdrawn."""

from datetime import timedelta

from needrate.models.catalogue import Catalogue
from needrate.registry.redis_client import translated_errors
from needrate.registry.registry import Registry

from .on_sale import is_withdrawn
from .products import ProductStore, sound

LONGEST_WAIT = timedelta(days=30)
"""Until then, a record keeps an old export, or a model that is being trained, from selling it."""


class Sweeper:
    """A product that any stored version lists keeps its record, or a rollback would sell it."""

    def __init__(self, registry: Registry, wait: timedelta) -> None:
        self._registry, self._store, self._wait = registry, ProductStore(registry), wait
        self._listed_by: dict[str, str] = {}
        """By withdrawn product, the digest of a version that lists it."""

    def sweep(self) -> int:
        with translated_errors(self._registry.client):
            seconds, microseconds = self._registry.client.time()
        before = 10**6 * seconds + microseconds - self._wait // timedelta(microseconds=1)
        withdrawn = {
            product: records[product]
            for _, records in self._store.changes(up_to=before)
            for product, record in sound(records).items()
            if is_withdrawn(record)
        }
        unlisted = self._unlisted(set(withdrawn))
        for first in range(0, len(unlisted), 1000):
            self._store.delete({name: withdrawn[name] for name in unlisted[first : first + 1000]})
        return len(unlisted)

    def _unlisted(self, products: set[str]) -> list[str]:
        versions = {version.digest: version for version in reversed(self._registry.versions())}
        self._listed_by = {
            product: digest
            for product, digest in self._listed_by.items()
            if product in products and digest in versions
        }
        for digest, version in versions.items():
            if products := products - self._listed_by.keys():
                lookup = Catalogue.of(self._registry.load(version).document).lookup
                self._listed_by |= {product: digest for product in products if lookup[product] >= 0}
        return list(products - self._listed_by.keys()) if versions else []
