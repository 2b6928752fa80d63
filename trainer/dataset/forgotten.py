"""Notices a column of a log that has a role, but was not given to its option."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator

from needrate.common.errors import MissingRole
from needrate.common.kinds import KINDS, Meaning, meaning_of
from needrate.common.values import Names, as_numbers, fold
from needrate.tables.table import KIND, ORIGIN, Table
from needrate.trainer.settings import Settings

from .lines import Roles

_MOST_SAMPLED = 500
_MOST_RATINGS = 30

_RATING = re.compile(r"(.*[\W_]|review|star|user|customer)?(rating|stars?)|(review.?)?score")
_QUANTITY = re.compile(r".*(quantity|qty).*|units?(.?sold)?")
_VALUE = re.compile(r".*(amount|total|value|revenue|price)")
_NOT_A_VALUE = re.compile(r"discount|tax|profit|margin|balance")
_TIME = re.compile(r".*(time|timestamp|date|[\W_]at)|ts|when")
_OTHER_TIME = re.compile(r"birth|dob|sign.?up|regist|join|release|publish|expir|since")
_DATE = re.compile(r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d))([T ].*)?")
_UNIX_TIME = re.compile(r"\d{9,19}(\.\d+)?")


def forgotten_options(table: Table, roles: Roles, settings: Settings) -> Iterator[str]:
    """Warnings. With no ratings, a forgotten column of several kinds is refused."""
    taken = {ORIGIN, KIND, *roles.values(), *map(Names(table.columns).find, settings.ignore)}
    missing = {"kind", "rating", "quantity", "time"} - roles.keys()
    if roles.keys().isdisjoint(["kind", "quantity", "value", "price"]):
        missing.add("value")
    if "value" in roles:
        missing.discard("quantity")
    for name, cells in table.columns.items():
        if name in taken or not (filled := list(filter(None, cells))):
            continue
        sample = filled[:: len(filled) // _MOST_SAMPLED + 1]
        folded, quoted = fold(name), shlex.quote(name)
        if "kind" in missing and (meanings := _meanings(filled, sample, settings)) - {"purchase"}:
            kinds = [kind for kind in KINDS if kind in meanings]
            problem = (
                f'"{name}" seems to say what customers did ({", ".join(kinds or meanings)}), but'
                f" is not read so; add --kind {quoted}, or else --ignore {quoted}"
            )
            if len(kinds) > 1 and "rating" not in roles:
                raise MissingRole(f"{table.source}: {problem}")
            yield f"warning: {problem}"
        elif "rating" in missing and _RATING.fullmatch(folded):
            if 1 < len(set(filled)) <= _MOST_RATINGS:
                yield f'warning: "{name}" seems to hold ratings; if so, add --rating {quoted}'
        elif (option := _kind_of_amount(folded)) in missing:
            if negative := _negatives(filled):
                yield (
                    f'warning: "{name}" is negative in {negative:,} rows; for those to count as'
                    f" returns, add --{option} {quoted}"
                )
        elif "time" in missing and _holds_times(folded, sample):
            missing.remove("time")
            yield (
                f'warning: "{name}" seems to hold times; to learn what is recent and what follows'
                f" what, add --time {quoted}"
            )


def _meanings(cells: list[str], sample: list[str], settings: Settings) -> set[Meaning]:
    """Empty unless most cells are words for kinds."""
    known = sum(bool(meaning_of(cell, settings.kind_means)) for cell in sample)
    words = set(cells) if 2 * known > len(sample) else ()
    return {meaning for word in words if (meaning := meaning_of(word, settings.kind_means))}


def _kind_of_amount(name: str) -> str | None:
    if _QUANTITY.fullmatch(name):
        return "quantity"
    return "value" if _VALUE.fullmatch(name) and not _NOT_A_VALUE.search(name) else None


def _negatives(cells: list[str]) -> int:
    counts = Counter(cells)
    numbers = zip(as_numbers(list(counts)), counts.values(), strict=True)
    return sum(count for number, count in numbers if number < 0)


def _holds_times(name: str, sample: list[str]) -> bool:
    shapes = (_DATE, _UNIX_TIME) if _TIME.fullmatch(name) else (_DATE,)
    times = sum(any(shape.fullmatch(cell) for shape in shapes) for cell in sample)
    return 2 * times > len(sample) and not _OTHER_TIME.search(name)
