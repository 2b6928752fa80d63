"""The events that go in and come out."""

from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from needrate.common.values import Id
from needrate.recommend.activity import Entry
from needrate.recommend.objective import Decision
from needrate.recommend.query import Baseline, ListKind
from needrate.recommend.rules import MAX_OFFSET, EmptyList, Rules
from needrate.recommend.why import Why
from needrate.rollout.assignment import Arm

MAX_EVENT_BYTES = 256 * 1024
MAX_PREDICTION_BYTES = 512 * 1024
MAX_DEPTH = 32
MAX_PRODUCTS = 10_000
MAX_TOP = 100
MAX_ANCHORS = 200

Profile = TypeVar("Profile")
Object = dict[str, Any] | EmptyList


class ProfileEvent(Struct, Generic[Profile], gc=False):
    profile: Profile
    event_id: Id | None = None
    customer_id: Id | None = None
    product: Id | None = None
    products: Annotated[list[Id | dict[str, Any]], Meta(max_length=MAX_PRODUCTS)] | None = None
    top: Annotated[int, Meta(ge=1, le=MAX_TOP)] | None = None
    history: dict[str, Id | bool | None] | EmptyList | None = None
    exclude: list[Id] | None = None
    where: Object | None = None
    activity: list[Id | Entry] | None = None
    repeats: bool | None = None
    rank_by: Literal["score", "satisfaction"] | None = None
    list_kind: ListKind | None = msgspec.field(default=None, name="list")
    anchors: Annotated[list[Id], Meta(max_length=MAX_ANCHORS)] | None = None
    offset: Annotated[int, Meta(ge=0, le=MAX_OFFSET)] | None = None
    rules: Rules | EmptyList | None = None
    passed_over: dict[str, Annotated[int, Meta(ge=0, le=10**6)]] | EmptyList | None = None
    placement: str | None = None
    slim: bool | None = None


class MappedEvent(ProfileEvent[Profile], gc=False):
    """A profile event from a message of another shape, with what is to be copied from that."""

    copied: dict[str, Any] | UnsetType = UNSET


class IdEvent(ProfileEvent[Object | None], gc=False):
    """For a worker that remembers customers, an id can stand in for the profile."""

    profile: Object | None = None


class MappedIdEvent(IdEvent, gc=False):
    copied: dict[str, Any] | UnsetType = UNSET


class Reason(Struct, gc=False):
    """A necessary expert, the rating it speaks for, and its share of the evidence."""

    expert: int
    when: str
    favours: str
    weight: float


class Cause(Struct, gc=False, omit_defaults=True):
    """One part of the expected rating. A prediction's effects add up to it."""

    cause: Literal["rating", "other ratings", "reputation", "profile", "experts", "limit"]
    text: str
    effect: float
    product: str | None = None
    rating: str | None = None


class Prediction(Struct, gc=False):
    product: str | None
    title: str | None
    known: bool | None
    rating: str | None
    probabilities: dict[str, float]
    expected: float | None
    ignorance: float
    satisfaction: float | None
    decision: Decision | None
    ask_next: str | None
    reasons: list[Reason]
    because: list[Cause]
    interest: float | None = None
    score: float | None = None
    why: list[Why] | None = None
    available: bool | UnsetType = UNSET
    explored: bool | UnsetType = UNSET
    propensity: float | UnsetType = UNSET


class PredictionEvent(Struct, gc=False, kw_only=True):
    event_id: str
    customer_id: str | None
    model: str
    version: int | None
    digest: str
    arm: Arm
    rollout: str | None
    baseline: Baseline | UnsetType = UNSET
    list_kind: ListKind | UnsetType = msgspec.field(default=UNSET, name="list")
    holdout: str | UnsetType = UNSET
    unknown: list[str]
    predictions: list[Prediction]
    context: dict[str, Any] | UnsetType = UNSET
    ignored: dict[str, int] | UnsetType = UNSET
    degraded: bool | UnsetType = UNSET
    placement: str | UnsetType = UNSET
    rules_version: int | UnsetType = UNSET
    rotates: bool | UnsetType = UNSET


class EnrichedEvent(Struct, gc=False):
    """The attributes with which a customer's event was scored, stored ones too."""

    customer_id: str
    profile: dict[str, Any]
    products: dict[str, dict[str, Any]]
    """By id, the attributes of each product that the prediction event has."""
    is_ranking: bool
    """Of the whole catalogue."""
    context: dict[str, Any] | UnsetType = UNSET
    propensities: dict[str, float] | UnsetType = UNSET
    """By id, if the worker explores and had products to choose from."""
    explored: str | UnsetType = UNSET


class Rejection(Struct, frozen=True):
    """Why an event has no prediction. `kind` is one of a few fixed names."""

    kind: str
    message: str


to_json = msgspec.json.Encoder().encode
