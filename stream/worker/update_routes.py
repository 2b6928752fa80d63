"""`POST /products` and `POST /customers`: updates for the store, with no Kafka client."""

from collections.abc import Callable
from typing import Any, Literal

from aiohttp import web
from prometheus_client import Counter

from needrate.events.decoding.limits import checked
from needrate.events.decoding.mapping import UpdateMapping
from needrate.events.types import Rejection
from needrate.scoring.batch import Deployed
from needrate.store.attribute_reader import LONGEST_ID, AttributeReader, BadAttribute, is_storable
from needrate.stream.http.access import Refused
from needrate.stream.ingest.update_attributes import attributes_of, variant_refusal

from .bodies import events_of, no_model, refused
from .posting import Accepted, PostedTopic

_ID_FIELDS = {"product": "product", "customer": "customer_id"}
_EXAMPLES = {
    "product": 'an update looks like {"product": "b3", "available": false}',
    "customer": 'an update looks like {"customer_id": "c-42", "age": 35}',
}


class UpdateRequests:
    def __init__(
        self,
        owner: Literal["customer", "product"],
        topic: PostedTopic,
        statuses: Counter,
        deployed: Callable[[], Deployed | None],
    ) -> None:
        self._mapping, self._example = UpdateMapping(owner=owner), _EXAMPLES[owner]
        self._topic, self._statuses, self._deployed = topic, statuses, deployed

    async def take(self, request: web.Request) -> web.Response:
        try:
            response = (await self._accept(request)).response()
        except Refused as error:
            response = error.response
        self._statuses.labels(response.status).inc()
        return response

    async def close(self) -> None:
        await self._topic.close()

    async def _accept(self, request: web.Request) -> Accepted:
        """One bad update refuses them all."""
        contents, is_list = await events_of(request)
        if (deployed := self._deployed()) is None:
            raise no_model()
        document, of_products = deployed.model.document, self._mapping.owner == "product"
        reader = AttributeReader(document, of_products)
        aliases = document.products.by_alias if of_products and document.products else {}
        ids = []
        for number, content in enumerate(contents):
            message = checked(content, self._mapping.message, self._example)
            found = message if isinstance(message, Rejection) else self._id_of(message, reader)
            if isinstance(found, str) and (product := aliases.get(found)):
                found = Rejection("InvalidEvent", variant_refusal(found, product))
            if isinstance(found, Rejection):
                raise refused(found, number, is_list)
            ids.append(found)
        await self._topic.write(ids, contents)
        new = [name for name in ids if of_products and deployed.model.catalogue.lookup[name] < 0]
        return Accepted(len(ids), reader.too_long, reader.misspelt, list(dict.fromkeys(new)))

    def _id_of(self, message: dict[str, Any], reader: AttributeReader) -> str | Rejection:
        """If the monitor will store this update."""
        owner, name = self._mapping.owner, self._mapping.id_in(message, None, {}) or ""
        if not is_storable(name := name.strip() if owner == "product" else name):
            problem = f"it needs a `{_ID_FIELDS[owner]}`, of up to {LONGEST_ID:,} characters"
        elif len(message) == 1:
            problem = "it names no attribute"
        else:
            try:
                attributes_of(message, self._mapping, reader)
                return name
            except BadAttribute as error:
                problem = str(error)
        return Rejection("InvalidEvent", f"{problem}; {self._example}")
