"""The batch that flows through the stages: its messages, and the model that answers them."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from msgspec import Struct

from needrate.events.placements import Placements
from needrate.events.slim import slimmed
from needrate.events.types import Rejection
from needrate.models import Model
from needrate.recommend.query import Baseline
from needrate.rollout.assignment import Arm

from .remembered import Remembered

SHORT_DIGEST = 12


@dataclass(frozen=True)
class Deployed:
    """A model under the name and version that its predictions carry."""

    name: str
    version: int | None
    model: Model
    rollout: "RunningRollout | None" = None
    placements: Placements = field(default_factory=Placements)
    holdout: "RunningHoldout | None" = None
    baseline: Baseline | None = None
    """The list that it gives, whatever kind is asked for."""

    def serving(self, arm: Arm) -> "Deployed":
        """What answers the customers of an arm."""
        rollout = self.rollout
        if self.holdout and arm == "holdout":
            return replace(self, baseline=self.holdout.baseline)
        if not rollout or arm == "live" or (arm == "control" and not rollout.baseline):
            return self
        tried = replace(self, version=rollout.candidate.version, model=rollout.candidate.model)
        if arm == "control":  # The live version may be too old to know what sells.
            return replace(tried, baseline=rollout.baseline)
        return replace(tried, placements=rollout.placements or self.placements)


@dataclass(frozen=True)
class RunningRollout:
    """A running rollout. With no `share`, its candidate runs in shadow."""

    id: str
    seed: str
    share: float | None
    candidate: Deployed
    baseline: Baseline | None = None
    """What control gets, if not the live version's lists."""
    placements: Placements | None = None
    """The candidate's, if not the live ones."""


@dataclass(frozen=True)
class RunningHoldout:
    """A `share` of customers gets the baseline, and is compared with as many who do not."""

    id: str
    seed: str
    share: float
    baseline: Baseline


Found = Mapping[str, Remembered]
Recall = Callable[[Sequence[str]], Found | Awaitable[Found]]
"""Finds customers by their ids. One that is missing from its answer could not be read."""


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
    misspelt: Sequence[str] = ()
    """From decode: its fields that are nearly known ones."""
    arm_id: str = ""
    """From enrich, if its customer has logged in: the id whose hash gives their arm."""
    arm: Arm = "live"
    """From enrich, like the next five."""
    holdout: str = ""
    """The holdout's id, if its customer is in either of the groups that it compares."""
    is_closed: bool = False
    """Its time is outside its placement's dates."""
    degraded: bool = False
    """What is stored of its customer could not be read."""
    shadow: "Message | None" = None
    """Its twin for a candidate in shadow, which shares its event."""
    seconds: float = 0
    """Roughly how long the remaining stages will take."""
    output: bytes = b""
    """From answer: its prediction event."""
    enriched: bytes = b""
    """From answer, if customers are remembered: its EnrichedEvent."""
    rejection: Rejection | None = None
    """From any stage: why it has no output."""
    key_misfits: bool = False
    """From decode: it has a key that none of the mapping's key paths fits."""

    @property
    def origin(self) -> str:
        return f"{self.place}:{self.number}"

    @property
    def answer(self) -> bytes:
        """For whoever asked. A topic gets the whole `output`, which the monitor needs."""
        return slimmed(self.output) if self.event.slim else self.output


@dataclass
class Batch:
    """Stages fill in the messages, so a part of a batch needs no merging back."""

    messages: list[Message]
    deployed: Deployed
    """From answer on, the one model that answers all these messages."""

    def accepted(self) -> list[Message]:
        return [message for message in self.messages if message.rejection is None]
