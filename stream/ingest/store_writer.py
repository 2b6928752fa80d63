"""Writes fetched records to the store, by the live model's scale, columns and products."""

import logging
import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from aiokafka import TopicPartition

from needrate.common.errors import NeedrateError
from needrate.registry.redis_client import RedisUnavailable
from needrate.registry.registry import Registry
from needrate.store.customer_keys import digest_of
from needrate.store.customers import CustomerStore
from needrate.store.facts import Tombstone, partition_source
from needrate.store.products import ProductStore, sound
from needrate.store.spellings import Spellings
from needrate.stream.kafka.fetched import Records
from needrate.stream.monitor.monitor_settings import MonitorSettings

from .updates import Changes, FeedbackChanges, UpdateChanges

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_WARNINGS = 10
_TWO_CUSTOMERS = (
    "its `previous_id` is a customer, or its `customer_id` is a cookie; two customers never merge,"
    " so give each guest a new id, and send that as `previous_id`"
)


class StoreWriter:
    def __init__(self, registry: Registry, settings: MonitorSettings) -> None:
        assert settings.remembering
        self._registry, self._settings, self._updates = registry, settings, settings.remembering
        self._customers = CustomerStore(
            registry, self._updates.expiry, most_visitors=settings.most_visitors
        )
        self._products = ProductStore(registry)
        self._digest = ""
        self._readers: dict[str, FeedbackChanges | UpdateChanges] = {}
        self._spellings, self._last_change = Spellings(), 0
        self._quiet_until: dict[str, float] = {}

    def look(self, records: Records, fields: Mapping[TopicPartition, str]) -> None:
        """Once for each fetch, before its partitions are written."""
        reader = self._readers[topic := self._settings.topics.feedback_topic]
        assert isinstance(reader, FeedbackChanges)
        reader.look(
            {partition_source(fields[at]): records[at] for at in records if at.topic == topic}
        )

    def write(
        self, source: TopicPartition, records: list[Any], field: str
    ) -> tuple[Counter[str], dict[str, Tombstone]]:
        """Gives what became of the records, and by digest the customers whom they forget."""
        self._learn_stored_products()
        changes = self._readers[source.topic].read(records, partition_source(field))
        forgotten = []
        if source.topic == self._updates.topics.product_topic:
            written = self._products.add(changes.facts)
        else:
            forgotten = [
                digest_of(linked)
                for customer, given in changes.facts.items()
                if any(isinstance(change, Tombstone) for change in given)
                for linked in self._customers.links.ids_of(customer)
            ]
            cookies = self._link(changes)
            written = self._customers.add(changes.facts, self._spellings.respelled)
            written += self._customers.merge(cookies, self._spellings.respelled)
        changes.counts.update(
            {name: written[name] for name in ("over_the_cap", "visitors_dropped")}
        )
        if changes.problem and time.monotonic() > self._quiet_until.get(source.topic, 0):
            self._quiet_until[source.topic] = time.monotonic() + _SECONDS_BETWEEN_WARNINGS
            log.warning("The record at %s:%d:%d is not stored: %s", *source, *changes.problem)
        return +changes.counts, self._customers.tombstones.read(forgotten)

    def _link(self, changes: Changes) -> set[str]:
        """Gives the cookies to merge. It comes first, since a login says whose the facts are."""
        cookies = set()
        for login in changes.logins:
            changes.counts[outcome := self._customers.link(login, changes.source)] += 1
            if outcome == "logins":
                cookies.add(login.cookie)
            elif outcome == "refused_logins":
                changes.problem = changes.problem or (login.offset, _TWO_CUSTOMERS)
        return cookies

    def follow_model(self) -> None:
        deployment = self._registry.deployment()
        if not deployment or deployment.live.digest == self._digest:
            return
        try:
            document, updates = self._registry.load(deployment.live).document, self._updates
        except RedisUnavailable:
            raise
        except NeedrateError as error:
            if not self._readers:
                raise
            self._digest = deployment.live.digest
            log.error("%s; updates are still read by the version before it", error)
            return
        self._digest, self._last_change = deployment.live.digest, 0
        self._spellings = known = Spellings.of(document.products)
        self._readers = {
            self._settings.topics.feedback_topic: FeedbackChanges(document, self._settings, known),
            updates.topics.customer_topic: UpdateChanges(document, updates.customer_mapping),
            updates.topics.product_topic: UpdateChanges(document, updates.product_mapping, known),
        }

    def _learn_stored_products(self) -> None:
        """`load` and other monitors add some."""
        for number, records in self._products.changes(self._last_change):
            unknown = {name: records[name] for name in records if name not in self._spellings}
            others = list({*filter(None, map(self._spellings.find, unknown))})
            self._spellings.add_stored(self._products.records(others) | sound(unknown))
            self._last_change = number
