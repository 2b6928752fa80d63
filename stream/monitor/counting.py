"""From fetched predictions and ratings to an update of the counts in Redis."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from aiokafka import TopicPartition
from msgspec import Meta, Struct

from needrate.models.document import Ratings
from needrate.rollout.customers import Bought, Customer, Rated, Served
from needrate.rollout.products import key_of
from needrate.scoring.decoding.limits import framing_hint
from needrate.scoring.decoding.mapping import SKIPPED
from needrate.scoring.decoding.mapping_check import MappingCheck
from needrate.scoring.deployed import SHORT_DIGEST
from needrate.scoring.events import Rejection, to_json
from needrate.scoring.ids import NO_CUSTOMER
from needrate.stream.kafka.producer import now_ms
from needrate.stream.kafka.records import Gap, Unreadable, offset_field

from .count_store import Snapshot, Update
from .ratings import NOT_A_RATING, Feedback, FeedbackReader, Purchase
from .settings import MonitorSettings

_NO_TIME = 10**13
"""Later than any visit."""


class _Prediction(Struct, gc=False):
    product: str | None
    probabilities: Annotated[dict[str, Annotated[float, Meta(ge=0, le=1)]], Meta(min_length=1)]
    decision: str | None


class _PredictionEvent(Struct, gc=False):
    """As much of a prediction event as counting needs."""

    customer_id: str | None
    model: str
    digest: str
    arm: str
    rollout: str | None
    predictions: list[_Prediction]


_Event = _PredictionEvent | Feedback | Purchase

_decode_prediction_event = msgspec.json.Decoder(_PredictionEvent).decode
_decode_customer = msgspec.json.Decoder(Customer).decode


@dataclass(frozen=True)
class Scope:
    """What is being counted: a rollout, or else the live version."""

    name: str
    rollout: str | None
    digests: dict[str, str]
    """By arm."""
    ratings: Ratings
    since_ms: int = 0

    @property
    def id(self) -> str:
        return self.rollout or self.digests["live"]


@dataclass(frozen=True)
class Fetched:
    source: TopicPartition
    records: list[Any]
    offsets: range
    progress_ms: int
    """The event time up to which every partition has been read."""
    topic_id: str = ""

    @property
    def offset_field(self) -> str:
        return offset_field(self.source, self.topic_id)


class FetchedEvents:
    """Fetched predictions and ratings, decoded and grouped by customer."""

    def __init__(
        self,
        scope: Scope,
        settings: MonitorSettings,
        fetches: Sequence[Fetched],
        check: MappingCheck,
    ) -> None:
        self._scope, self._fetches = scope, fetches
        self.rejections: list[tuple[str, Rejection]] = []
        self.usable = 0
        """Ratings and purchases."""
        self.early = 0
        """New ratings that join nothing, since their product was served only afterwards."""
        self.by_customer: dict[str, list[tuple[int, int, _Event]]] = defaultdict(list)
        """Each event after its time and offset."""
        self.visitors: set[str] = set()
        """All who were served, whether they are counted or not."""
        self._offsets: dict[tuple[str, str], list[int]] = defaultdict(list)
        """By partition's offset field and by counter, the offsets of the records to count."""
        self._outcomes: list[tuple[str, int, Feedback | Counter[str]]] = []
        """Each record of the feedback topic, after its partition's offset field and its offset."""
        self._ends: dict[str, int] = {}
        for fetched in fetches:
            if fetched.source.topic == settings.topics.feedback_topic:
                self._ends[fetched.offset_field] = fetched.offsets.stop
                reader = FeedbackReader(scope.ratings, settings.mapping, settings.topics, check)
                self._add_ratings(fetched, reader)
            else:
                self._add_predictions(fetched)

    def update(self, snapshot: Snapshot, window_ms: int, now: int) -> Update:
        """Given the same events again, this changes nothing."""
        counted = snapshot.counts
        watermark = max(counted["watermark"], min(self._fetches[-1].progress_ms, now))
        update = Update(watermark - window_ms, counted["forgets"])
        update.maxima = {each.offset_field: each.offsets.stop for each in self._fetches}
        update.maxima["watermark"] = watermark
        for (field, name), offsets in self._offsets.items():
            update.additions[name] += sum(map(counted[field].__le__, offsets))

        expired_ms = counted["watermark"] - window_ms
        new_ratings = self._account(snapshot, update, expired_ms)
        satisfied = set(map(key_of, self._scope.ratings.satisfied))
        additions = update.additions
        enrolled: list[str] = []  # Most have rated nothing, and are quicker counted together.
        for customer_id, events in self.by_customer.items():
            old = snapshot.records[customer_id]
            customer = _decode_customer(old) if old else Customer(exact_ids=True)
            if old:
                additions.subtract(customer.counts(satisfied, window_ms))
            latest, earliest = -1, math.inf
            forgotten_ms = snapshot.forgotten_ms.get(customer_id, -1)
            for time, offset, event in events:
                if time >= expired_ms and time > forgotten_ms:
                    latest = max(latest, time)
                    earliest = min(earliest, time) if type(event) is _PredictionEvent else earliest
                    _add_to_record(customer, time, offset, event)
            customer.trim()
            if customer.unjoined or customer_id in new_ratings:
                own = new_ratings.get(customer_id, [])
                update.outcomes.update(customer.account(own, earliest, window_ms))
                self.early += customer.served_later([rated for _, rated in own])
            if customer.ratings or customer.purchases:
                additions.update(customer.counts(satisfied, window_ms))
            else:
                enrolled += customer.served
            if latest >= 0:
                new = to_json(customer).decode()
                update.records.append((customer_id, old, new, str(min(latest, now))))
        additions.update({f"{arm}:customers": n for arm, n in Counter(enrolled).items()})
        return update

    def _account(
        self, snapshot: Snapshot, update: Update, expired_ms: int
    ) -> dict[str, list[tuple[str, Rated]]]:
        """Counts what needs no customer's record. Gives the other new ratings, by customer."""
        seen, new = snapshot.outcomes, defaultdict(list)
        for name, end in self._ends.items():
            update.seen[name], update.outcomes[name] = seen[name], max(end - seen[name], 0)
        for name, offset, event in self._outcomes:
            if offset < seen[name]:
                continue
            if not isinstance(event, Feedback):
                update.outcomes.update(event)
            elif event.time < expired_ms:
                update.outcomes["too late"] += 1
            elif event.time <= snapshot.forgotten_ms.get(event.customer, -1):
                update.outcomes["no prediction"] += 1
            else:
                new[event.customer].append((event.product, _rated(event)))
        return new

    def _add_ratings(self, fetched: Fetched, reader: FeedbackReader) -> None:
        name = fetched.offset_field

        def count(offset: int, outcome: str) -> None:
            self._outcomes.append((name, offset, Counter([outcome])))
            self._offsets[name, outcome].append(offset)

        for record in fetched.records:
            if isinstance(record, Gap):
                self._outcomes.append((name, record.offset, Counter(lost=record.lost)))
                continue
            event = reader.read(record)
            self.usable += not isinstance(event, Rejection)
            if event is SKIPPED or event is NOT_A_RATING:
                count(record.offset, "skipped")
            elif isinstance(event, Rejection):
                count(record.offset, "malformed")
                self.rejections.append(("{}:{}:{}".format(*fetched.source, record.offset), event))
            elif isinstance(event, Purchase):
                count(record.offset, "purchases")
                if self._scope.rollout:  # A replay must find a purchase under the same time.
                    time = event.time or _NO_TIME
                    self.by_customer[event.customer].append((time, record.offset, event))
            else:
                event.time = event.time or now_ms()
                self._outcomes.append((name, record.offset, event))
                self.by_customer[event.customer].append((event.time, record.offset, event))

    def _add_predictions(self, fetched: Fetched) -> None:
        scope = self._scope
        digests = {arm: digest[:SHORT_DIGEST] for arm, digest in scope.digests.items()}
        events, anonymous = (
            self._offsets[fetched.offset_field, n] for n in ("events", "anonymous")
        )
        for record in fetched.records:
            try:
                event = _decode_prediction_event(record.value)
            except (ValueError, TypeError, RecursionError):  # It has no value, or is not ours.
                if (
                    hint := record.problem
                    if isinstance(record, Unreadable)
                    else framing_hint(record.value or b"")
                ):
                    origin = "{}:{}:{}".format(*fetched.source, record.offset)
                    self.rejections.append((origin, Rejection("NotJson", hint)))
                continue
            if event.model != scope.name:
                continue
            if event.customer_id in NO_CUSTOMER:  # An older worker lets these through.
                event.customer_id = None
            time, offset = record.timestamp, record.offset
            if event.arm != "shadow" and time >= scope.since_ms:
                events.append(offset)
                if event.customer_id:
                    self.visitors.add(event.customer_id)
                else:
                    anonymous.append(offset)
            is_counted = event.rollout == scope.rollout and digests.get(event.arm) == event.digest
            if is_counted and event.customer_id:
                self.by_customer[event.customer_id].append((time, offset, event))


def _rated(rating: Feedback) -> Rated:
    return Rated(rating.time, rating.offset, key_of(rating.label))


def _add_to_record(customer: Customer, time: int, offset: int, event: _Event) -> None:
    if isinstance(event, Feedback):
        customer.rate(event.product, _rated(event))
        return
    if isinstance(event, Purchase):
        customer.buy(Bought(time, offset, event.value))
        return
    customer.served.setdefault(event.arm, {})  # Enrolled, even if no product was asked about.
    for one in event.predictions:
        served = Served(time, offset, one.decision == "recommend", one.probabilities)
        customer.serve(event.arm, one.product or "", served)
