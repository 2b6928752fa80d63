"""Scores profiles that a Python program holds, as `Model.predict` and the dashboard's form do."""

from collections.abc import Mapping
from typing import Any, TypedDict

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


_decode_answer = msgspec.json.Decoder(_Answer).decode


def predict_profiles(
    model: Model, profiles: Any, reasons: int | None, top: int, **asked: Any
) -> list[dict[str, Any]]:
    """There are no bytes to decode, and a bug is raised, not turned into a rejection."""
    if top < 1 or (reasons or 0) < 0:
        raise NeedrateError(f"top must be 1 or more and reasons 0 or more; got {top}, {reasons}")
    messages = [
        Message(b"", "python", number, event=ProfileEvent(profile, top=top, **asked))
        for number, profile in enumerate(_as_dicts(profiles))
    ]
    deployed = Deployed("", None, model)
    enrich(Batch(messages, deployed))
    for part in slices(messages, [one.seconds for one in messages], lambda: SLICE_SECONDS):
        answer(Batch(part, deployed), reasons)
    return [dict(_decode_answer(message.output)) for message in messages]


def _as_dicts(profiles: Any) -> list[Profile]:
    if is_frame(profiles):
        columns = plain_columns(profiles)
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    records = list(profiles)
    if not all(isinstance(record, Mapping) for record in records):
        raise NeedrateError("profiles must be a list of dicts or a frame; for one, pass [profile]")
    return [{name: plain(value) for name, value in record.items()} for record in records]
