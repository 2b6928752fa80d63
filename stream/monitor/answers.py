"""Fetched records, and the prediction events among them, as far as counting reads those."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from aiokafka import TopicPartition
from msgspec import Meta, Struct

from needrate.events.decoding.limits import framing_hint
from needrate.events.types import Rejection
from needrate.stream.interaction_reader import Readings
from needrate.stream.kafka.fetched import Unreadable, offset_field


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

    def origin(self, offset: int) -> str:
        return "{}:{}:{}".format(*self.source, offset)


class Prediction(Struct, gc=False):
    product: str | None
    probabilities: dict[str, Annotated[float, Meta(ge=0, le=1)]]
    decision: str | None


class Answer(Struct, gc=False):
    customer_id: str | None
    model: str
    digest: str
    arm: str
    rollout: str | None
    predictions: list[Prediction]
    event_id: str = ""
    degraded: bool | None = None
    holdout: str | None = None
    baseline: str | None = None
    placement: str | None = None
    list_kind: str | None = msgspec.field(default=None, name="list")

    @property
    def holdout_arm(self) -> str:
        """A holdout is counted as a split whose control is the baseline."""
        return "control" if self.arm == "holdout" else "candidate"


_decode = msgspec.json.Decoder(Answer).decode


class Decoded:
    """What some fetches say, each topic's in the order that they came."""

    def __init__(
        self, name: str, fetches: Sequence[Fetched], feedback: dict[int, Readings]
    ) -> None:
        """`feedback` has what the fetches from the feedback topic say, by their positions."""
        self.fetches = fetches
        self.feedback = [(fetches[at], readings) for at, readings in feedback.items()]
        self.unreadable: list[tuple[str, Rejection]] = []
        self.answers = [
            (fetched, list(self._answers(fetched, name)))
            for at, fetched in enumerate(fetches)
            if at not in feedback
        ]

    def _answers(self, fetched: Fetched, name: str) -> Iterable[tuple[Any, Answer]]:
        """Of this model, each after its record."""
        for record in fetched.records:
            try:
                if (answer := _decode(record.value)).model == name:
                    yield record, answer
            except (ValueError, TypeError, RecursionError):  # It has no value, or is not ours.
                is_lost = isinstance(record, Unreadable)
                if hint := record.problem if is_lost else framing_hint(record.value or b""):
                    rejection = Rejection("NotJson", hint)
                    self.unreadable.append((fetched.origin(record.offset), rejection))
