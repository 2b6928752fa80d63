"""What the registry stores for a name, and under which keys. docs/formats.md describes both."""

import re
from datetime import UTC, datetime
from typing import Literal, Self

from pydantic import BaseModel, Field

from needrate.common.errors import NeedrateError
from needrate.models import Model
from needrate.models.document import ListQuality, Quality, Ratings
from needrate.recommend.query import Baseline
from needrate.rollout.measures import Measure

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")

Action = Literal[
    "publish",
    "activate",
    "rollback",
    "prune",
    "start",
    "ramp",
    "pause",
    "resume",
    "promote",
    "withdraw",
    "abort",
    "holdout",
]
State = Literal["running", "paused", "promoted", "withdrawn", "aborted"]


class CountKeys:
    """Where the monitor counts, for a rollout, a holdout, the live version or journals."""

    def __init__(self, prefix: str) -> None:
        self.counts = prefix + "counts"
        self.customers = prefix + "customers"
        self.last_seen = prefix + "last-seen"
        self.visitors = prefix + "last-seen:visitors"
        self.intervals = prefix + "trail"


class Keys:
    """The braces are a Redis hash tag, which keeps one name's keys in one slot."""

    def __init__(self, name: str) -> None:
        if not _NAME.fullmatch(name):
            raise NeedrateError(
                f'"{name}" can\'t name a model; use up to 100 letters, digits, dots, dashes and'
                " underscores, starting with a letter or digit"
            )
        self.prefix = prefix = f"needrate:1:{{{name}}}:"
        self.models = prefix + "models"
        """By version, the whole files that earlier releases stored."""
        self.versions = prefix + "versions"
        self.last_version = prefix + "last-version"
        self.deployment = prefix + "deployment"
        self.history = prefix + "history"
        self.changes = prefix + "changes"
        self.rules = prefix + "rules"
        self.rules_versions = prefix + "rules-versions"
        self.processes = prefix + "processes"
        self.rollout = CountKeys(prefix + "rollout:")
        self.live = CountKeys(prefix + "live:")
        self.holdout = CountKeys(prefix + "holdout:")
        self.journals = CountKeys(prefix + "journals:")
        self.journal_offsets = prefix + "journals:offsets"
        self.monitored = prefix + "monitored"
        self.trend_prefix = prefix + "trend:"
        self.past_rollouts = prefix + "past-rollouts"
        self.ratings = prefix + "ratings"
        self.event_ids = prefix + "event-ids"
        self.replayed = prefix + "replayed"
        self.products = prefix + "products"
        self.product_changes = prefix + "product-changes"
        self.forgotten = prefix + "forgotten"
        self.progress = prefix + "store-progress"
        self.state = prefix + "store-state"
        # Without the tag, because customers are what outgrows one slot.
        self.customer_prefix = f"needrate:1:customer:{name}:"

    def file(self, version: int) -> str:
        return f"{self.prefix}file:{version}"

    def earnings(self, day: int) -> str:
        return f"{self.prefix}earnings:{day}"

    def shown(self, day: int) -> str:
        return f"{self.prefix}shown:{day}"

    def upload(self, token: str) -> str:
        return f"{self.prefix}upload:{token}"


NAMES_KEY = "needrate:1:names"
TOPICS_KEY = "needrate:1:topics"


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class Pointer(BaseModel, frozen=True):
    """The digest tells versions apart even after a wiped Redis has restarted the numbers."""

    version: int
    digest: str


class Version(Pointer, frozen=True):
    published: datetime = Field(default_factory=now)
    method: str
    experts: int
    rows: int | None
    held_back: Quality | None
    ratings: Ratings
    columns: tuple[str, ...]
    log_rows: int | None = None
    lists: ListQuality | None = None

    @classmethod
    def of(cls, model: Model, number: int) -> Self:
        document, training = model.document, model.document.training
        return cls(
            version=number,
            digest=model.digest,
            method=document.method,
            experts=len(document.experts),
            rows=training.rows if training else None,
            held_back=training.held_back if training else None,
            log_rows=training.log_rows if training else None,
            lists=training.lists if training else None,
            ratings=document.ratings,
            columns=tuple(document.attributes_by_column),
        )

    @property
    def has_ratings(self) -> bool:
        return bool(self.ratings.labels) and not self.ratings.of_returns

    @property
    def pointer(self) -> Pointer:
        return Pointer(version=self.version, digest=self.digest)


class Schedule(BaseModel, frozen=True):
    """For a rollout that the monitor takes through its stages."""

    judge: Measure
    """Of its split."""
    begins: datetime = Field(default_factory=now)
    seconds: float

    def time_used(self) -> float:
        return (datetime.now(UTC) - self.begins).total_seconds() / self.seconds


class Rollout(BaseModel, frozen=True):
    id: str
    seed: str
    control: Pointer
    candidate: Pointer
    share: float | None
    """Of all customers, for each arm. None in shadow."""
    judge: Measure
    auto: bool
    started: datetime = Field(default_factory=now)
    state: State = "running"
    cause: str = ""
    """Why it is no longer running."""
    ended: datetime | None = None
    schedule: Schedule | None = None
    baseline: Baseline | None = None
    """The list that control gets, instead of the live version's. The candidate makes it."""
    rules: int | None = None
    """The version of the placements that the candidate gets, if not the live one."""


class Holdout(BaseModel, frozen=True):
    """Customers who get a baseline whatever is live, beside as many who do not."""

    id: str
    seed: str
    share: float
    baseline: Baseline
    started: datetime = Field(default_factory=now)
    ended: datetime | None = None


class PastRollout(BaseModel, frozen=True):
    rollout: Rollout
    counts: dict[str, int]


class Deployment(BaseModel, frozen=True):
    live: Pointer
    earlier: tuple[int, ...] = ()
    """The versions that rollbacks will return to, the next one last."""
    rollout: Rollout | None = None
    """The latest, which may have ended."""
    holdout: Holdout | None = None
    """Likewise."""

    def rollout_in(self, *states: State) -> Rollout | None:
        return self.rollout if self.rollout and self.rollout.state in states else None

    @property
    def running(self) -> Rollout | None:
        return self.rollout_in("running")

    @property
    def unfinished(self) -> Rollout | None:
        return self.rollout_in("running", "paused")

    @property
    def running_holdout(self) -> Holdout | None:
        return self.holdout if self.holdout and not self.holdout.ended else None


class Change(BaseModel, frozen=True):
    time: datetime = Field(default_factory=now)
    action: Action
    version: int
    rollout: str | None = None
    cause: str
    by: str = ""
    """Who or what made it. Empty in a change that an earlier needrate made."""
