"""Makes stored customers' lists as `/predict` would, without counting a visit."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import Any

import msgspec

from needrate.common.errors import NeedrateError
from needrate.events.types import to_json
from needrate.recommend.query import InvalidQuery, Options
from needrate.registry.deployed import deployed_now
from needrate.registry.registry import Registry
from needrate.scoring.batch import Message
from needrate.scoring.pipeline import Pipeline
from needrate.tables.row_writer import Row, RowWriter

from .catalogue_follower import with_stored_products
from .completeness import Completeness, Parts, Witness
from .customers import CustomerStore
from .facts import Tombstone
from .roster import Unmailed, ids_of
from .tombstones import Tombstones

COLUMNS = {"customer": str, "rank": int, "product": str, "title": str, "why": str}


class _Reason(msgspec.Struct, gc=False):
    text: str


class _Listed(msgspec.Struct, gc=False):
    product: str
    title: str | None
    why: list[_Reason]
    because: list[_Reason]

    @property
    def first_reason(self) -> str:
        return next((reason.text for reason in self.why or self.because), "")


class _Answer(msgspec.Struct, gc=False):
    predictions: list[_Listed]
    baseline: str | None = None


_decode_answer = msgspec.json.Decoder(_Answer).decode


@dataclass
class Chunk:
    """The outcome for some customers."""

    content: bytes = b""
    mailed: int = 0
    baselines: int = 0
    unmailed: dict[str, Unmailed] = field(default_factory=dict)
    """By digest."""


class Mailing:
    """All its lists go by the models, the stock, the rules and the time at which it was made."""

    def __init__(
        self,
        registry: Registry,
        writer: RowWriter,
        request: Mapping[str, Any],
        options: Options,
        had: Parts,
        forgotten: Mapping[str, Tombstone],
    ) -> None:
        """`request` has the fields of each customer's event. The last two are the ledger's."""
        self._writer, self._request, self._options = writer, request, options
        self._now_ms = time.time_ns() // 1_000_000
        self._witness = Witness(registry.name)
        self._witness.seen = dict(had)
        self._witness.check(state := Completeness(registry).read())
        self._deployed = with_stored_products(
            registry, deployed_now(registry, lambda at: registry.load(at).prepared())
        )
        if not (state.has or state.topics):
            raise NeedrateError(
                f'the store of "{registry.name}" is empty; fill it with `needrate load`, or with'
                " `needrate monitor --remember`"
            )
        self._check_request()
        held = Tombstones(registry).read(list(forgotten))
        self._lost_forgets = {
            digest
            for digest, tombstone in forgotten.items()
            if tombstone.joined(held.get(digest)) != held.get(digest)
        }
        """An older copy of Redis still has their records."""
        self._registry_of = cache(lambda _process: registry.sibling(registry.name))

    def _check_request(self) -> None:
        if not self._deployed.model.catalogue:
            raise NeedrateError(
                f'"{self._deployed.name}" has no products to list; train it with --product'
            )
        if (name := self._request.get("placement")) is None:
            return
        try:
            placement = self._deployed.placements.find(name)
        except InvalidQuery as error:
            raise NeedrateError(str(error).replace("`$.placement`", "--placement")) from None
        if not placement.holds_at(self._now_ms / 1000):
            raise NeedrateError(
                f'today is outside the dates of the placement "{name}", so every list would be'
                " empty; change its `from` or `until`"
            )

    def lists(self, digests: Sequence[str], named: Mapping[str, str] | None = None) -> Chunk:
        """Any fork may call this. `named` has their ids by digest, if the caller knows them."""
        registry, chunk = self._registry_of(os.getpid()), Chunk()
        customers: dict[str, str] = {}
        for digest, found in zip(digests, ids_of(registry, digests), strict=True):
            if digest in self._lost_forgets:
                chunk.unmailed[digest] = Unmailed.FORGOTTEN
            elif named and found is Unmailed.NAMELESS:
                customers[digest] = named[digest]
            elif isinstance(found, Unmailed):
                chunk.unmailed[digest] = found
            else:
                customers[digest] = found
        # After a wipe, these would all look like customers who have expired.
        self._witness.check(Completeness(registry).read())
        rows: list[Row] = []
        answered = self._answered(registry, customers.values())
        for (digest, customer), message in zip(customers.items(), answered, strict=True):
            if message.degraded:
                chunk.unmailed[digest] = Unmailed.DAMAGED
            elif message.rejection:
                raise NeedrateError(f'no list for "{customer:.200}": {message.rejection.message}')
            elif listed := (answer := _decode_answer(message.output)).predictions:
                chunk.mailed += 1
                chunk.baselines += bool(answer.baseline)
                rows += (
                    (customer, rank, shown.product, shown.title or "", shown.first_reason)
                    for rank, shown in enumerate(listed, 1)
                )
            else:
                chunk.unmailed[digest] = Unmailed.EMPTY_LIST
        chunk.content = self._writer.encode(rows)
        return chunk

    def _answered(self, registry: Registry, customers: Iterable[str]) -> Iterable[Message]:
        events = (to_json({**self._request, "customer_id": customer}) for customer in customers)
        messages = [
            Message(event, "recommend", number, timestamp=self._now_ms)
            for number, event in enumerate(events)
        ]
        store = CustomerStore(registry, witness=self._witness)
        pipeline = Pipeline(self._options, recall=store.recall, may_degrade=False)
        return chain.from_iterable(pipeline.run(messages, self._deployed))
