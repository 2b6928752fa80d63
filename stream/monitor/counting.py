"""From fetched predictions and ratings to an update of the ledger."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from aiokafka import TopicPartition
from msgspec import Meta, Struct

from needrate.models.document import Ratings
from needrate.rollout.customers import Customer, Rating, Served, key_of
from needrate.scoring.deployed import SHORT_DIGEST
from needrate.scoring.events import Rejection, to_json
from needrate.scoring.mapping import SKIPPED

from .count_store import Reading, Update
from .ratings import Feedback, FeedbackReader
from .settings import MonitorSettings


class _Predicted(Struct, gc=False):
    product: str | None
    probabilities: Annotated[dict[str, Annotated[float, Meta(ge=0, le=1)]], Meta(min_length=1)]
    decision: str | None


class _Answer(Struct, gc=False):
    """As much of a prediction event as counting needs."""

    customer_id: str | None
    model: str
    digest: str
    arm: str
    rollout: str | None
    predictions: list[_Predicted]


_decode_answer = msgspec.json.Decoder(_Answer).decode
_decode_customer = msgspec.json.Decoder(Customer).decode


@dataclass(frozen=True)
class Subject:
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
    """Those with a value."""
    offsets: range
    progress_ms: int
    """The event time up to which every partition has been read."""

    @property
    def cursor(self) -> str:
        return f"offset:{self.source.topic}:{self.source.partition}"


class Batch:
    def __init__(
        self, subject: Subject, settings: MonitorSettings, fetches: Sequence[Fetched]
    ) -> None:
        self._subject, self._fetches = subject, fetches
        self.rejections: list[tuple[str, Rejection]] = []
        self.by_customer: dict[str, list[tuple[int, int, _Answer | Feedback]]] = defaultdict(list)
        self._offsets: dict[tuple[str, str], list[int]] = defaultdict(list)
        """By cursor and by the name of a count, the records that it counts."""
        for fetched in fetches:
            if fetched.source.topic == settings.topics.feedback_topic:
                self._add_ratings(fetched, FeedbackReader(subject.ratings, settings.mapping))
            else:
                self._add_answers(fetched)

    def update(self, reading: Reading, window_ms: int, now_ms: int) -> Update:
        """Given the same batch again, this changes nothing."""
        counted = reading.tally
        watermark = max(counted["watermark"], min(self._fetches[-1].progress_ms, now_ms))
        update = Update(horizon_ms=watermark - window_ms)
        update.maxima = {each.cursor: each.offsets.stop for each in self._fetches}
        update.maxima["watermark"] = watermark
        for (cursor, name), offsets in self._offsets.items():
            update.additions[name] += sum(map(counted[cursor].__le__, offsets))

        forgotten_ms = counted["watermark"] - window_ms
        satisfied = set(map(key_of, self._subject.ratings.satisfied))
        additions = update.additions
        enrolled: list[str] = []  # Most have rated nothing, and are quicker counted together.
        for customer_id, events in self.by_customer.items():
            old = reading.records[customer_id]
            customer = _decode_customer(old) if old else Customer()
            if old:
                additions.subtract(customer.counts(satisfied, window_ms))
            latest = -1
            for time, offset, event in events:
                if time >= forgotten_ms:
                    latest = max(latest, time)
                    _note(customer, time, offset, event)
            if customer.ratings:
                additions.update(customer.counts(satisfied, window_ms))
            else:
                enrolled += customer.served
            if latest >= 0:
                new = to_json(customer).decode()
                update.records.append((customer_id, old, new, str(min(latest, now_ms))))
        additions.update({f"{arm}:customers": n for arm, n in Counter(enrolled).items()})
        return update

    def _add_ratings(self, fetched: Fetched, reader: FeedbackReader) -> None:
        for offset, event in reader.read(fetched.records):
            if event is SKIPPED:
                self._offsets[fetched.cursor, "skipped"].append(offset)
            elif isinstance(event, Rejection):
                self._offsets[fetched.cursor, "malformed"].append(offset)
                self.rejections.append(("{}:{}:{}".format(*fetched.source, offset), event))
            else:
                self.by_customer[event.customer].append((event.time, offset, event))

    def _add_answers(self, fetched: Fetched) -> None:
        subject = self._subject
        digests = {arm: digest[:SHORT_DIGEST] for arm, digest in subject.digests.items()}
        events, anonymous = (self._offsets[fetched.cursor, n] for n in ("events", "anonymous"))
        for record in fetched.records:
            try:
                answer = _decode_answer(record.value)
            except (ValueError, RecursionError):  # Another program shares the topic.
                continue
            if answer.model != subject.name:
                continue
            time, offset = record.timestamp, record.offset
            if answer.arm != "shadow" and time >= subject.since_ms:
                events.append(offset)
                if not answer.customer_id:
                    anonymous.append(offset)
            is_counted = (
                answer.rollout == subject.rollout and digests.get(answer.arm) == answer.digest
            )
            if is_counted and answer.customer_id:
                self.by_customer[answer.customer_id].append((time, offset, answer))


def _note(customer: Customer, time: int, offset: int, event: _Answer | Feedback) -> None:
    if isinstance(event, Feedback):
        customer.rate(key_of(event.product), Rating(time, offset, key_of(event.label)))
        return
    customer.served.setdefault(event.arm, {})  # Enrolled, even if no product was asked about.
    for one in event.predictions:
        served = Served(time, offset, one.decision == "recommend", one.probabilities)
        customer.serve(event.arm, key_of(one.product or ""), served)
