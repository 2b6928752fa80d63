"""A slim answer: as much of a prediction event as a page shows."""

from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from .types import Prediction, PredictionEvent, to_json

_decode = msgspec.json.Decoder(PredictionEvent).decode


class SlimPrediction(Struct, gc=False):
    product: str | None
    title: str | None
    why: Annotated[str | None, Meta(description="The text of the first reason.")]
    available: bool | UnsetType = UNSET


class SlimAnswer(Struct, gc=False):
    """The answer to an event that has `"slim": true`."""

    event_id: str
    customer_id: str | None
    predictions: list[SlimPrediction]
    context: dict[str, Any] | UnsetType = UNSET
    ignored: dict[str, int] | UnsetType = UNSET
    degraded: bool | UnsetType = UNSET


def slimmed(prediction_event: bytes) -> bytes:
    whole = _decode(prediction_event)
    shown = list(map(slim_prediction, whole.predictions))
    notes = whole.context, whole.ignored, whole.degraded
    return to_json(SlimAnswer(whole.event_id, whole.customer_id, shown, *notes))


def slim_prediction(whole: Prediction) -> SlimPrediction:
    reasons = whole.why or whole.because
    why = reasons[0].text if reasons else None
    return SlimPrediction(whole.product, whole.title, why, whole.available)
