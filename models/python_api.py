"""Turns the arguments of `Model.predict` into profile events."""

import math
import time
from collections.abc import Iterable, Mapping
from datetime import date
from decimal import Decimal
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from needrate.common.errors import NeedrateError
from needrate.common.kinds import Meaning
from needrate.common.profiles import Profile
from needrate.common.values import to_text
from needrate.events.placements import Placements
from needrate.events.types import ProfileEvent
from needrate.recommend.activity import Activity
from needrate.recommend.query import LIST_KINDS
from needrate.tables.frames import is_frame, plain, plain_columns

_NOT_LISTS = str, bytes, Mapping
_EVENT = ProfileEvent[Any]
_PLAIN = frozenset([str, int, type(None)])
_HISTORY = 'history takes a dict such as {"PRODUCT": 5}, or a list with one for each profile'
_ACTIVITY = (
    'activity takes a list such as ["VIEWED", {"product": "BOUGHT", "kind": "purchase"}], or a'
    " list with one of those for each profile"
)
_RANKING = 'repeats takes True or False, and rank_by "score" or "satisfaction"'
_LISTS = (
    f"list takes one of {', '.join(LIST_KINDS)}; anchors a list of products; offset a number; and"
    " rules a dict of boost, pin, at_most, variety and rotate"
)
_FILTERS = 'exclude takes a list of products, and where a dict such as {"price": {"max": 20}}'


def profile_events(
    profiles: Any, history: Any, activity: Any, means: Mapping[str, Meaning], **asked: Any
) -> list[ProfileEvent[Profile]]:
    """`asked` has the fields that all the events share."""
    rows, asked = _as_dicts(profiles), _as_json(asked)
    histories, activities = _histories(history, len(rows)), _activities(activity, len(rows), means)
    return [
        ProfileEvent(profile, history=ratings, activity=done, **asked)
        for profile, ratings, done in zip(rows, histories, activities, strict=True)
    ]


def place(events: list[Any], name: str | None, file: str | PathLike[str] | None) -> bool:
    """Fills in what a placement says. False outside its dates."""
    if name is None and file is None:
        return True
    if not isinstance(name, str) or not isinstance(file, str | PathLike):
        raise NeedrateError(
            'a placement takes its name and its file: placement="basket", placements="rules.toml"'
        )
    placements, now = Placements.read(Path(file)), time.time()
    for event in events:
        event.placement = name
        placements.apply(event, now)
    return placements.find(name).holds_at(now)


def _activities(activity: Any, count: int, means: Mapping[str, Meaning]) -> list[Any]:
    if activity is None or isinstance(activity, Activity):
        return [activity] * count
    if isinstance(activity, _NOT_LISTS) or not isinstance(activity, Iterable):
        raise NeedrateError(_ACTIVITY)
    entries = _as_dicts(activity) if is_frame(activity) else list(activity)
    if entries and all(each is None or is_frame(each) or type(each) is list for each in entries):
        if len(entries) != count:
            raise NeedrateError(_ACTIVITY)
        return [_activities(each, 1, means)[0] for each in entries]
    try:
        event = _converted(_ACTIVITY, {"activity": entries})
    except NeedrateError:  # It may have NumPy's numbers or dates, which are slower to look for.
        event = _converted(_ACTIVITY, {"activity": list(map(_entry, entries))})
    return [Activity.of(event.activity or (), means)] * count


def _entry(entry: object) -> object:
    if not isinstance(entry, Mapping):
        return _scalar(entry)
    return {str(name): _scalar(value) for name, value in entry.items()}


def _scalar(value: object) -> object:
    value = plain(value)
    return to_text(value) if isinstance(value, Decimal | date) else value


def _as_json(asked: dict[str, Any]) -> dict[str, Any]:
    """With the lists and objects that an event would have."""
    kind, anchors = asked.pop("list"), asked["anchors"]
    if kind is None and all(asked[name] is None for name in asked.keys() - {"product", "top"}):
        return asked
    products, exclude, where = asked["products"], asked["exclude"], asked["where"]
    if isinstance(products, str):
        raise NeedrateError(f'products takes a list; for one, pass product="{products}"')
    if products is not None:
        products = [plain(product) for product in products]
    if isinstance(exclude, Iterable) and not isinstance(exclude, _NOT_LISTS):
        exclude = [_plain(product) for product in exclude]
    _checked(_RANKING, repeats=asked["repeats"], rank_by=asked["rank_by"])
    if isinstance(anchors, Iterable) and not isinstance(anchors, _NOT_LISTS):
        anchors = [_plain(product) for product in anchors]
    given = {name: _plain(asked[name]) for name in ("offset", "rules", "passed_over")}
    event = _converted(_LISTS, given | {"list": kind, "anchors": anchors})
    asked |= {name: getattr(event, name) for name in (*given, "list_kind", "anchors")}
    return asked | {"products": products} | _checked(_FILTERS, exclude=exclude, where=_plain(where))


def _histories(history: Any, count: int) -> list[Any]:
    is_shared = hasattr(history, "items") or not isinstance(history, Iterable)
    each = [history] if is_shared else list(history)
    if not (is_shared or len(each) == count) or not all(
        ratings is None or hasattr(ratings, "items") for ratings in each
    ):
        raise NeedrateError(_HISTORY)
    each = list(map(_ratings, each))
    return each * count if is_shared else each


def _ratings(history: Any) -> dict[str, object] | None:
    if history is None:
        return None
    if type(history) is dict and _PLAIN.issuperset(map(type, chain(history, history.values()))):
        return history
    ratings = {to_text(product): _plain(plain(rating)) for product, rating in history.items()}
    _converted(_HISTORY, {"history": ratings})
    return ratings


def _plain(value: object) -> object:
    """Like `plain`, but NaN stays: as null, it would lift a condition."""
    if isinstance(value, Mapping):
        return {str(name): _plain(inner) for name, inner in value.items()}
    if isinstance(value, float | np.floating) and math.isnan(value):
        return math.nan
    return to_text(value) if isinstance(value, Decimal) else plain(value)


def _checked(advice: str, **fields: object) -> dict[str, object]:
    _converted(advice, fields)
    return fields


def _converted(advice: str, fields: Mapping[str, object]) -> ProfileEvent[Any]:
    try:
        return msgspec.convert({"profile": {}, **fields}, _EVENT)
    except msgspec.ValidationError as error:
        raise NeedrateError(f"{error}; {advice}") from None


def _as_dicts(profiles: Any) -> list[Profile]:
    if is_frame(profiles):
        columns = plain_columns(profiles)
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    records = list(profiles)
    if not all(isinstance(record, Mapping) for record in records):
        raise NeedrateError("profiles must be a list of dicts or a frame; for one, pass [profile]")
    return [{name: plain(value) for name, value in record.items()} for record in records]
