"""Scores profiles that a Python program holds, as `Model.predict` and the dashboard's form do."""

from collections.abc import Iterable, Mapping
from typing import Any, NotRequired, TypedDict

import msgspec

from needrate.models import Model, NeedrateError
from needrate.models.frames import is_frame, plain, plain_columns
from needrate.models.profiles import Profile

from .batch import Batch, Message, slices
from .deployed import Deployed
from .events import ProfileEvent
from .pipeline import SLICE_SECONDS, answer
from .stages.enrich import enrich


class _Answer(TypedDict):
    unknown: list[str]
    predictions: list[Any]
    ignored: NotRequired[dict[str, int]]


_decode_answer = msgspec.json.Decoder(_Answer).decode


def predict_profiles(
    model: Model, profiles: Any, reasons: int | None, top: int, history: Any, asked: dict[str, Any]
) -> list[dict[str, Any]]:
    """There are no bytes to decode, and a bug is raised, not turned into a rejection."""
    if top < 1 or (reasons or 0) < 0:
        raise NeedrateError(f"top must be 1 or more and reasons 0 or more; got {top}, {reasons}")
    rows, asked = _as_dicts(profiles), _as_json(asked)
    messages = [
        Message(b"", "python", number, event=ProfileEvent(profile, top=top, history=own, **asked))
        for number, (profile, own) in enumerate(
            zip(rows, _histories(history, len(rows)), strict=True)
        )
    ]
    deployed = Deployed("", None, model)
    enrich(Batch(messages, deployed))
    for message in messages:
        if message.rejection:
            raise NeedrateError(message.rejection.message)
    for part in slices(messages, [one.seconds for one in messages], lambda: SLICE_SECONDS):
        answer(Batch(part, deployed), reasons)
    return [dict(_decode_answer(message.output)) for message in messages]


def _as_json(asked: dict[str, Any]) -> dict[str, Any]:
    """With the lists and objects that an event would have. Here, another shape is a mistake."""
    is_list = isinstance(asked["exclude"], Iterable | None) and not isinstance(
        asked["exclude"], str
    )
    if not is_list or not isinstance(asked["where"], Mapping | None):
        raise NeedrateError(
            'exclude takes a list of products, and where a dict such as {"price": {"max": 20}}'
        )
    lists = {
        name: [dict(one) if isinstance(one, Mapping) else plain(one) for one in asked[name]]
        for name in ("products", "exclude")
        if asked[name] is not None
    }
    return asked | lists


def _histories(history: Any, count: int) -> list[dict[object, object] | None]:
    is_shared = hasattr(history, "items") or not isinstance(history, Iterable)
    each = [history] * count if is_shared else list(history)
    if len(each) != count or not all(one is None or hasattr(one, "items") for one in each):
        raise NeedrateError(
            'history takes a dict such as {"PRODUCT": 5}, or a list with one for each profile'
        )
    return [None if one is None else dict(one.items()) for one in each]


def _as_dicts(profiles: Any) -> list[Profile]:
    if is_frame(profiles):
        columns = plain_columns(profiles)
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    records = list(profiles)
    if not all(isinstance(record, Mapping) for record in records):
        raise NeedrateError("profiles must be a list of dicts or a frame; for one, pass [profile]")
    return [{name: plain(value) for name, value in record.items()} for record in records]
