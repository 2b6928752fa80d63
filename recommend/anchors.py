"""A query's anchors: the product of the page, or those in the basket."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec.structs import replace

from needrate.common.arrays import Integers
from needrate.common.values import as_number

from .catalogue import Catalogue
from .conditions import AND, BOUNDS, CONTAINS
from .filters import Filter
from .query import InvalidQuery, Query

ANCHOR = "$anchor"
"""In a condition, it stands for the anchors' own values."""

_NONE = np.zeros(0, np.intp)


def anchors_of(query: Query, catalogue: Catalogue) -> Integers:
    """Those that the catalogue has, each once."""
    if not query.anchors:
        return _NONE
    positions = catalogue.lookup.codes(query.anchors)
    return np.unique(positions[positions >= 0])


def anchored(query: Query, catalogue: Catalogue, where: Filter) -> Query:
    """With its anchors among what it excludes, and their values in place of ANCHOR."""
    anchors = anchors_of(query, catalogue).tolist()

    def resolved(conditions: Any) -> Any:
        if not conditions or not any(map(_has_anchor, conditions.values())):
            return conditions
        if not query.anchors:
            raise InvalidQuery(f'a condition has "{ANCHOR}", but the event has no `anchors`')
        return {
            name: _resolved(given, where.values_of(name, anchors)) if _has_anchor(given) else given
            for name, given in conditions.items()
        }

    changes = {"where": resolved(query.where)}
    if rules := query.rules:
        boosts = [replace(boost, where=resolved(boost.where)) for boost in rules.boost]
        changes["rules"] = replace(rules, boost=boosts)
    if query.anchors:
        known = [catalogue.ids[at] for at in anchors]
        named = query.products is not None or query.product is not None
        changes["exclude"] = [*(query.exclude or ()), *(query.anchors if named else known)]
    return replace(query, **changes)  # type: ignore[type-var]


def _has_anchor(given: object) -> bool:
    if isinstance(given, Mapping):
        return any(map(_has_anchor, given.values()))
    return any(map(_has_anchor, given)) if isinstance(given, list) else given == ANCHOR


def _resolved(given: object, values: list[str], key: str = "") -> object:
    """None, which tests nothing, where the anchors have no value."""
    if isinstance(given, Mapping):
        parts = {name: _resolved(inner, values, name) for name, inner in given.items()}
        return {name: inner for name, inner in parts.items() if inner is not None} or None
    if not _has_anchor(given):
        return given
    if key == AND and isinstance(given, list):
        return [inner for part in given if (inner := _resolved(part, values)) is not None] or None
    if key == CONTAINS:
        return values[0] if values else None
    if key in BOUNDS:
        # Dates sort as text. With several anchors, the loosest bound holds.
        ordered = sorted(values, key=lambda value: (np.nan_to_num(as_number(value)), value))
        return ordered[0 if key in ("min", "above") else -1] if values else None
    others = [value for value in given if value != ANCHOR] if isinstance(given, list) else []
    return [*others, *values] or None
