"""Decides what each column is: a category, a number, tags, or nothing to learn from."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.common.tags import separator_in, tags_in
from needrate.common.values import fold
from needrate.models.attributes import Attribute, Number, Tag
from needrate.tables.grid import is_unnamed
from needrate.tables.id_repair import names_a_code
from needrate.tables.times import SPREADSHEET_DAYS

from .cells import Cells, shares_of
from .privacy import Sharers

MAX_VALUES = 1000

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(?:[a-z]+,? )?(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}"
    rf"|\d{{1,2}}[-. ]+{_MONTH}[-, ]+\d{{2,4}}"
    rf"|{_MONTH} \d{{1,2}}(?:st|nd|rd|th)?,? \d{{4}})(?:[t, ]+\d{{1,2}}:\d\d.*)?"
)
_NAMES_A_DATE = re.compile(r".*(?:(?<!up)date|timestamp|(?:^|[\W_])time|datum|[ _]at\b).*")
_WITH_UNIT = re.compile(r"[-+]?[$€£¥₹] ?[-+]?[\d.,]+|[-+]?[\d.,]+ ?(?:[$€£¥₹%]|°?[a-z]{1,5})")
# Up to this many distinct values, a column is taken for a list of options.
_FEW = 20
# Future events have dates that training never saw, so a date itself predicts nothing.
_DERIVE = "name it with --time if it is when each row happened, or add a column such as the weekday"
_UNIX_UNITS = (1e9, 1e12, 1e15, 1e18)
_NO_QUANTITY = re.compile(r"0[0-9]{3,}|[0-9]{16,}")

MAX_TAGS = 100


@dataclass(frozen=True)
class InferredColumn:
    """The attributes that a column becomes, if any, and what to tell the user."""

    attributes: Sequence[Attribute]
    note: str
    is_text: bool = False
    """Whether it is left out as free text."""


def infer_column(
    name: str, column: list[str], bins: int, is_tags: bool, sharers: Sharers | None
) -> InferredColumn:
    """`sharers` says which cells a note may quote. Products' own columns need none."""
    cells = Cells(column)
    if not cells.keys:
        return _left_out("it is empty")
    if is_unnamed(name):
        return _left_out("it has no header, so events could not name it")
    if is_tags:
        return _infer_tags(name, column)
    if _holds_unix_times(name, cells):
        return _left_out(f"it holds Unix times; {_DERIVE}")
    if not cells.is_flag and _holds_codes(name, cells):
        return _infer_text(name, Cells(column, exact=True), sharers)
    if cells.is_numeric():
        return _infer_numeric(name, cells, bins, sharers)
    inferred = _infer_text(name, cells, sharers)
    if "dates" not in inferred.note and _looks_like_tags(column):
        advice = f"; its cells look like sets, so try --tags {shlex.quote(name)}"
        return InferredColumn(inferred.attributes, inferred.note + advice)
    return inferred


def _left_out(why: str, is_text: bool = False) -> InferredColumn:
    return InferredColumn((), f"left out: {why}", is_text)


def _holds_unix_times(name: str, cells: Cells) -> bool:
    """In seconds or a finer unit: from 1990 on, or from 1973 under a name such as `created_at`."""
    numbers = cells.numbers[cells.is_number & (cells.numbers > 0)]
    if len(numbers) < 2 or not cells.is_numeric() or names_a_code(name):
        return False
    is_named = bool(_NAMES_A_DATE.fullmatch(fold(name)))
    if not is_named and len(numbers) <= min(_FEW, cells.rows / 2):  # A few codes, used again.
        return False
    least = 0.1 if is_named else 0.63
    return any(least * unit <= numbers[0] and numbers[-1] < 2.5 * unit for unit in _UNIX_UNITS)


def _holds_codes(name: str, cells: Cells) -> bool:
    """By its name, or because numbers would lose its leading zeros or its last digits."""
    if names_a_code(name):
        return True
    digits = [key for key in cells.keys if key.isdigit()]
    return len(digits) > len(cells.keys) / 2 and any(map(_NO_QUANTITY.fullmatch, digits))


def _infer_numeric(name: str, cells: Cells, bins: int, sharers: Sharers | None) -> InferredColumn:
    numbers, positions = np.unique(cells.numbers[cells.is_number], return_inverse=True)
    counts = np.bincount(positions, cells.counts[cells.is_number]).astype(np.intp)
    whole = not (numbers % 1).any()
    if len(numbers) == 1:
        return _left_out("it has only one value")
    if whole and len(numbers) == cells.rows > _FEW and np.ptp(numbers) < 1.1 * len(numbers):
        return _left_out("it looks like row numbers")
    on_days = all(int(number) in SPREADSHEET_DAYS for number in numbers[[0, -1]])
    if on_days and _NAMES_A_DATE.fullmatch(fold(name)):
        return _left_out(f"it holds dates; {_DERIVE}")
    missing = _missing_note(cells, int(counts.sum()))
    if not cells.is_number.all():
        text = cells.values[int(cells.is_number.sum())]
        missing += ", counting text" + f' such as "{text}"' * _may_quote(sharers, text)
    if numbers.tolist() == [0, 1]:
        return InferredColumn(
            [cells.category(name, np.flatnonzero(cells.is_number))], f"0 or 1{missing}"
        )
    cuts = _even_cuts(numbers, counts, bins)
    shares = shares_of(np.bincount(np.searchsorted(cuts, numbers), counts))
    extent = "" if sharers else f" from {numbers[0]:g} to {numbers[-1]:g}"
    note = f"numbers{extent}{missing}"
    return InferredColumn([Number(name=name, cuts=tuple(cuts), shares=shares)], note)


def _infer_text(name: str, cells: Cells, sharers: Sharers | None) -> InferredColumn:
    distinct, filled = len(cells.keys), int(cells.counts.sum())
    if distinct == 1:
        return _left_out("it has only one value")
    dates = np.array([bool(_DATE.fullmatch(key)) for key in cells.keys])
    if cells.counts[dates].sum() > 0.8 * filled:
        return _left_out(f"it holds dates; {_DERIVE}")
    if distinct > _FEW and len(units := [*filter(_WITH_UNIT.fullmatch, cells.keys)]) > distinct / 2:
        example = f', as in "{units[0]}",' * _may_quote(sharers, units[0])
        fix = f"remove the units{example} to have it read as numbers"
        if distinct > min(filled / 2, MAX_VALUES):
            return _left_out(f"{fix}")
        return InferredColumn([cells.category(name)], f"{distinct:,} values; {fix}")
    if distinct > _FEW and distinct > filled / 2:
        wordy = sum(key.count(" ") for key in cells.keys) > 2 * distinct
        kind = "free text" if wordy else "ids or rare codes"
        return _left_out(f"most values occur once, so it looks like {kind}", is_text=wordy)
    commonest = np.sort(np.argsort(-cells.counts, kind="stable")[:MAX_VALUES])
    note = "a flag" if cells.is_flag else f"{distinct:,} values"
    if cells.merged and _may_quote(sharers, cells.merged[0]):
        note += ', with spellings such as "{}" and "{}" as one'.format(*cells.merged)
    if distinct > MAX_VALUES:
        note += f", of which the {MAX_VALUES:,} commonest are kept"
    elif cells.is_number.any() and cells.is_word.any():
        note += ", numbers among them"
    note += _missing_note(cells, int(cells.counts[commonest].sum()))
    return InferredColumn([cells.category(name, commonest)], note)


def _may_quote(sharers: Sharers | None, cell: str) -> bool:
    return sharers is None or sharers.share(cell)


def _missing_note(cells: Cells, known: int) -> str:
    return f"; unknown in {cells.rows - known:,} of the rows" if known < cells.rows else ""


def _even_cuts(numbers: Floats, counts: Integers, bins: int) -> list[float]:
    """Cuts that share rows evenly among at most `bins` ranges. `numbers` are distinct and rising.

    A number that fills a range by itself, such as the 0 of a mostly empty basket, gets its own,
    and the other rows share the remaining ranges. Plain quantiles would all fall on that number.
    """
    if len(numbers) <= bins:
        return [float(number) for number in numbers[:-1]]
    heavy = counts >= counts.sum() / bins
    light_rows = np.cumsum(np.where(heavy, 0, counts))
    light_bins = max(bins - int(heavy.sum()), 1)
    targets = light_rows[-1] * np.arange(1, light_bins) / light_bins
    around_heavy = np.flatnonzero(heavy[:-1] | heavy[1:])
    ends = np.union1d(np.searchsorted(light_rows, targets), around_heavy)
    ends = ends[ends < len(numbers) - 1]
    while len(ends) >= bins:
        sizes = np.diff(np.cumsum(counts)[ends], prepend=0, append=counts.sum())
        ends = np.delete(ends, np.argmin(sizes[:-1] + sizes[1:]))
    return [float(number) for number in numbers[ends]]


def _infer_tags(name: str, column: list[str]) -> InferredColumn:
    """Each common tag becomes an attribute."""
    separator = separator_in(counts := Counter(column))
    tags = {cell: tags_in(cell, separator) for cell in counts}
    known = [found for cell in column if (found := tags[cell]) is not None]
    cells = Cells(list(chain.from_iterable(map(dict.fromkeys, known))), flags=False)
    varying = [at for at, count in enumerate(cells.counts.tolist()) if count < len(known)]
    kept = sorted(sorted(varying, key=lambda at: -cells.counts[at])[:MAX_TAGS])
    if not kept:
        return _left_out("its tags are the same in every row")
    note = f"{len(cells.keys):,} tags"
    if len(varying) > MAX_TAGS:
        note += f", of which the {MAX_TAGS} commonest are kept"
    if len(known) < len(column):
        note += f"; unknown in {len(column) - len(known):,} of the rows"
    shares = (cells.counts / len(known)).round(6).tolist()
    attributes = [
        Tag(
            column=name,
            tag=cells.values[at],
            separator=separator,
            shares=(round(1 - shares[at], 6), shares[at]),
        )
        for at in kept
    ]
    return InferredColumn(attributes, note)


def _looks_like_tags(column: list[str]) -> bool:
    """Cells that combine a few short words in many ways."""
    separator = separator_in(counts := Counter(filter(None, column)))
    lists = [tags_in(cell, separator) or [] for cell in counts]
    uses = Counter(chain.from_iterable(lists))
    if any("://" in cell for cell in counts):
        return False
    is_combined = sum(len(tags) > 1 for tags in lists) > len(lists) / 4
    are_words = all(len(tag) < 40 for tag in uses) and not all(map(str.isdigit, uses))
    others = sorted(uses.values())[:-1]  # One shared part, as in paths, makes no set.
    return is_combined and are_words and sum(others) > 1.4 * len(others)


def as_lists(column: list[str]) -> list[str]:
    """For a column of tags that has no attribute to say what its separator is."""
    separator = separator_in(counts := Counter(column))
    tags = {cell: tags_in(cell, separator) for cell in counts}
    lists = {cell: json.dumps(tags[cell], ensure_ascii=False) for cell in counts}
    return ["" if tags[cell] is None else lists[cell] for cell in column]


def tidied(column: list[str], separator: str) -> list[str]:
    """One spelling for lists and for text, so that both give the same model."""

    def text(cell: str) -> str:
        if (tags := tags_in(cell, separator)) is None:
            return ""
        joined = separator.join(tags)
        return joined if tags_in(joined, separator) == tags else json.dumps(tags)

    return list(map({cell: text(cell) for cell in set(column)}.__getitem__, column))
