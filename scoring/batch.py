"""The batch that flows through the pipeline's stages, and the messages in it."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from msgspec import Struct

from needrate.events.types import Rejection
from needrate.models.queries import Predictions
from needrate.rollout.assignment import Arm

from .deployed import Deployed


class Message(Struct, gc=False):
    """A Kafka record, a line of a file or an event of a request, and what the stages made of it."""

    content: bytes
    place: str
    number: int
    key: bytes | None = None
    headers: Sequence[tuple[str, bytes | None]] = ()
    record_id: str = ""
    """Tells a Kafka record from all others, even in a topic that is made again."""
    timestamp: int = 0
    """A Kafka record's, as its producer gave it."""

    event: Any = None
    """From decode: its ProfileEvent."""
    arm: Arm = "live"
    """From enrich, like the next three."""
    degraded: bool = False
    """What is stored of its customer could not be read."""
    shadow: "Message | None" = None
    """Its twin for a candidate in shadow, which shares its event."""
    seconds: float = 0
    """Roughly how long the remaining stages will take."""
    output: bytes = b""
    """From encode: its prediction event."""
    enriched: bytes = b""
    """From encode, if customers are remembered: its EnrichedEvent."""
    rejection: Rejection | None = None
    """From any stage: why it has no output."""
    key_misfits: bool = False
    """From decode: it has a key that none of the mapping's key paths fits."""

    @property
    def origin(self) -> str:
        return f"{self.place}:{self.number}"


@dataclass
class Batch:
    """Stages fill in the messages, so a part of a batch needs no merging back."""

    messages: list[Message]
    deployed: Deployed
    """From predict on, the one model that answers all these messages."""
    predictions: Predictions = field(init=False)
    explorers: dict[int, int] | None = field(init=False, default=None)
    """From predict, with exploring: by position, a seed for each message that explores."""

    def accepted(self) -> list[Message]:
        return [message for message in self.messages if message.rejection is None]


def slices(
    messages: list[Message], seconds: Iterable[float], budget: Callable[[], float]
) -> Iterator[list[Message]]:
    """Runs of messages that each fit the budget of the moment, or that have only one."""
    totals, start = list(accumulate(seconds, initial=0)), 0
    while start < len(messages):
        end = max(bisect_right(totals, totals[start] + budget()) - 1, start + 1)
        yield messages[start:end]
        start = end
