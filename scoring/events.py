"""The events that go in and come out."""

from typing import Annotated, Any, Generic, TypeVar

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from needrate.rollout.assignment import Arm

MAX_EVENT_BYTES = 256 * 1024
MAX_PREDICTION_BYTES = 512 * 1024
MAX_DEPTH = 32
MAX_PRODUCTS = 10_000
MAX_TOP = 100

Id = str | int | float
Profile = TypeVar("Profile")
Predicted = TypeVar("Predicted")


class ProfileEvent(Struct, Generic[Profile], gc=False):
    profile: Profile
    event_id: Id | None = None
    customer_id: Id | None = None
    product: Id | None = None
    products: Annotated[list[Id], Meta(max_length=MAX_PRODUCTS)] | None = None
    top: Annotated[int, Meta(ge=1, le=MAX_TOP)] | None = None


class ReshapedEvent(ProfileEvent[dict[str, Any]], gc=False):
    """A profile event from a message of another shape, with what is to be copied from that."""

    context: dict[str, Any] = {}


class PredictionEvent(Struct, Generic[Predicted], gc=False):
    # Its predictions are `Prediction`s to a reader, and already encoded for the writer.
    event_id: str
    customer_id: str | None
    model: str
    version: int | None
    digest: str
    arm: Arm
    rollout: str | None
    unknown: list[str]
    predictions: list[Predicted]
    context: dict[str, Any] | UnsetType = UNSET


class FeedbackEvent(Struct, gc=False):
    rating: Id | bool
    customer_id: Id | None = None
    product: Id | None = None


class Rejection(Struct, frozen=True):
    """Why an event has no prediction. `kind` is one of a few fixed names."""

    kind: str
    message: str


encode = msgspec.json.Encoder().encode
