"""Stage 2: adds what an event does not say: its ids, its arm of a rollout, and its cost."""

from msgspec.structs import replace

from needrate.rollout.assignment import arms
from needrate.scoring.batch import Batch, Message
from needrate.scoring.deployed import RunningRollout
from needrate.scoring.ids import NO_CUSTOMER, id_text, key_text

_EVENT_SECONDS = 1e-5


def enrich(batch: Batch, text_keys: bool = True) -> None:
    """With `text_keys`, the key as it stands is the id of a customer who has no other."""
    messages = batch.accepted()
    for message in messages:
        event = message.event
        if type(event.event_id) is not str or not event.event_id:
            event.event_id = id_text(event.event_id) or message.origin
        if type(event.customer_id) is not str:
            event.customer_id = id_text(event.customer_id)
        if event.customer_id in NO_CUSTOMER:
            event.customer_id = key_text(message.key) if text_keys else None
    events = [message.event for message in messages]
    seconds = batch.deployed.model.predictor.seconds(events) + _EVENT_SECONDS
    if rollout := batch.deployed.rollout:
        _enrol(messages, rollout)
        tried = [bool(one.shadow) or one.arm == "candidate" for one in messages]
        seconds += rollout.candidate.model.predictor.seconds(events) * tried
    for message, cost in zip(messages, seconds.tolist(), strict=True):
        message.seconds = cost


def _enrol(messages: list[Message], rollout: RunningRollout) -> None:
    customers = [message.event.customer_id for message in messages]
    for message, arm in zip(messages, arms(rollout.seed, rollout.share, customers), strict=True):
        message.arm = arm
        if rollout.share is None and arm == "control":
            message.shadow = replace(message, arm="shadow", shadow=None)
