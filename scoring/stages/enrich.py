"""Stage 2: adds what an event does not say: its ids, its stored customer, its arm and its cost."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from needrate.events.ids import NO_CUSTOMER, id_text, key_text
from needrate.events.types import Rejection
from needrate.models.candidates import id_of
from needrate.models.ranking.conditions import InvalidCondition
from needrate.rollout.assignment import arms
from needrate.scoring.batch import Batch, Message
from needrate.scoring.deployed import Deployed, RunningRollout
from needrate.scoring.memory import Recall, Remembered, fill_in

_EVENT_SECONDS = 1e-5
_STRANGER = Remembered()
_NOBODY = Rejection(
    "InvalidEvent",
    'the event has no `customer_id` and no `profile`; for an unknown visitor, send {"profile": {}}',
)


def enrich(batch: Batch, text_keys: bool = True, recall: Recall | None = None) -> None:
    """With `text_keys`, the key as it stands is the id of a customer who has no other."""
    column = batch.deployed.model.catalogue.column
    for message in batch.accepted():
        event = message.event
        if type(event.profile) is list:  # Only an empty one is let in, for an empty object.
            event.profile = {}
        if type(event.history) is list:
            event.history = {}
        if event.products:
            message.rejection = _nameless(event.products, column)
        if type(event.event_id) is not str or not event.event_id:
            event.event_id = id_text(event.event_id) or message.origin
        if type(event.customer_id) is not str:
            event.customer_id = id_text(event.customer_id)
        if event.customer_id in NO_CUSTOMER:
            event.customer_id = key_text(message.key) if text_keys else None
    if recall:
        _remember(batch, recall)
    for message in batch.accepted():
        if message.event.where:
            message.rejection = _untestable(message.event, batch.deployed)
    messages = batch.accepted()
    events = [message.event for message in messages]
    seconds = batch.deployed.model.predictor.seconds(events) + _EVENT_SECONDS
    if rollout := batch.deployed.rollout:
        _enrol(messages, rollout)
        tried = [bool(one.shadow) or one.arm == "candidate" for one in messages]
        seconds += rollout.candidate.model.predictor.seconds(events) * tried
    for message, cost in zip(messages, seconds.tolist(), strict=True):
        message.seconds = cost


def _remember(batch: Batch, recall: Recall) -> None:
    messages, products = batch.accepted(), batch.deployed.model.catalogue.lookup
    found = recall(list({message.event.customer_id for message in messages} - {None}))
    for message in messages:
        event = message.event
        if not event.customer_id and event.profile is None and event.history is None:
            message.rejection = _NOBODY
        remembered = found.get(event.customer_id, _STRANGER)
        message.degraded = remembered is _STRANGER and bool(event.customer_id)
        fill_in(event, remembered, products)


def _nameless(products: Sequence[object], column: str | None) -> Rejection | None:
    for position, product in enumerate(products):
        if isinstance(product, dict) and not id_of(product, column):
            return Rejection(
                "InvalidEvent",
                f'`$.products[{position}]` has no id; write it as {{"id": "x", "price": 9.5}}',
            )
    return None


def _untestable(event: Any, deployed: Deployed, whose: str = "") -> Rejection | None:
    try:
        deployed.model.predictor.check(event)
    except InvalidCondition as error:
        return Rejection("InvalidEvent", f"{whose}{error}")
    return None


def _enrol(messages: list[Message], rollout: RunningRollout) -> None:
    customers = [message.event.customer_id for message in messages]
    for message, arm in zip(messages, arms(rollout.seed, rollout.share, customers), strict=True):
        message.arm = arm
        if rollout.share is None and arm == "control":
            message.shadow = replace(message, arm="shadow", shadow=None)
        if message.event.where and (message.shadow or arm == "candidate"):
            whose = f"for the candidate, version {rollout.candidate.version}, "
            rejection = _untestable(message.event, rollout.candidate, whose)
            (message.shadow or message).rejection = rejection
