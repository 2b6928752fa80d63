"""Decides what each column is: a category, a number, or nothing to learn from."""

import math
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from needrate.models.attributes import Attribute, Category, Floats, Integers, Number
from needrate.models.values import as_number, canonical, fold
from needrate.trainer.tables.grid import UNNAMED

from .binning import even_cuts

MAX_VALUES = 1000

# Text that stands for a missing value among numbers. Among words, each is a value like any other.
_NO_NUMBER = re.compile(
    r"n/?a|n\.a\.?|nan|null|none|nil|\\n|<na>|#[a-z].*|\W+|unknown|missing|[+-]?inf(?:inity)?"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(?:[a-z]+,? )?(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}"
    rf"|\d{{1,2}}[-. ]+{_MONTH}[-, ]+\d{{2,4}}"
    rf"|{_MONTH} \d{{1,2}}(?:st|nd|rd|th)?,? \d{{4}})(?:[t, ]+\d{{1,2}}:\d\d.*)?"
)
_NAMES_A_CODE = re.compile(
    r"(?:.*[\W_])?(?:id|sku|zip|zipcode|postcode)"
    r"|.*(?:user|customer|client|visitor|order|session|product|item|place|store|review|row)id"
)
_NAMES_A_DATE = re.compile(r".*(?:(?<!up)date|timestamp|datum|[ _]at\b).*")
_SPREADSHEET_DAYS = range(32_874, 55_154)  # The years 1990 to 2050.
_WITH_UNIT = re.compile(r"[-+]?[$€£¥₹] ?[-+]?[\d.,]+|[-+]?[\d.,]+ ?(?:[$€£¥₹%]|°?[a-z]{1,5})")
# Up to this many distinct values, a column is taken for a list of choices.
_FEW = 20
# Future events have dates that training never saw, so a date itself predicts nothing.
_DERIVE = "to use them, add a column such as the weekday"


@dataclass(frozen=True)
class InferredColumn:
    """The attribute that a column becomes, if any, and what to tell the user."""

    attribute: Attribute | None
    note: str


class Cells:
    """A column's distinct values, each under its commonest spelling, numbers first."""

    def __init__(self, cells: list[str]) -> None:
        self.rows = len(cells)
        spellings: dict[str, str] = {}
        counts: Counter[str] = Counter()
        for cell, count in Counter(cells).most_common():
            if key := canonical(cell):
                spellings.setdefault(key, cell)
                counts[key] += count
        numbers = {key: as_number(key) for key in counts}
        self.keys = sorted(counts, key=lambda key: (*_numbers_first(numbers[key]), key))
        self.values = [spellings[key] for key in self.keys]
        self.counts: Integers = np.array([counts[key] for key in self.keys], np.intp)
        self.numbers: Floats = np.array([numbers[key] for key in self.keys], float)
        self.is_number = ~np.isnan(self.numbers)
        self.is_word = ~self.is_number & np.array(
            [not _NO_NUMBER.fullmatch(key) for key in self.keys], bool
        )

    def category(self, name: str, kept: Integers | None = None) -> Category:
        kept = np.arange(len(self.keys)) if kept is None else kept
        values = tuple(self.values[position] for position in kept)
        return Category(name=name, values=values, shares=shares_of(self.counts[kept]))

    def is_numeric(self) -> bool:
        """Only numbers and missing values, or many numbers with a few stray words."""
        if not self.is_word.any():
            return bool(self.is_number.any())
        words, numbers = self.counts[self.is_word].sum(), self.counts[self.is_number].sum()
        return bool(self.is_number.sum() > _FEW and words <= 0.25 * numbers)


def shares_of(counts: Integers | Floats) -> tuple[float, ...]:
    return tuple(float(f"{share:.6g}") for share in counts / counts.sum())


def infer_column(name: str, column: list[str], bins: int) -> InferredColumn:
    cells = Cells(column)
    if not cells.keys:
        return InferredColumn(None, "left out: it is empty")
    if name.startswith(UNNAMED) or fold(name).startswith("unnamed: "):
        return InferredColumn(None, "left out: it has no header, so events could not name it")
    is_code = _NAMES_A_CODE.fullmatch(fold(name)) and not (cells.numbers % 1 > 0).any()
    if cells.is_numeric() and not is_code:
        return _infer_numeric(name, cells, bins)
    return _infer_text(name, cells)


def _infer_numeric(name: str, cells: Cells, bins: int) -> InferredColumn:
    numbers, positions = np.unique(cells.numbers[cells.is_number], return_inverse=True)
    counts = np.bincount(positions, cells.counts[cells.is_number]).astype(np.intp)
    whole = not (numbers % 1).any()
    if len(numbers) == 1:
        return InferredColumn(None, "left out: it has only one value")
    if whole and len(numbers) == cells.rows > _FEW and np.ptp(numbers) < 1.1 * len(numbers):
        return InferredColumn(None, "left out: it looks like row numbers")
    if any(numbers[0] >= 0.9 * unit and numbers[-1] < 2.5 * unit for unit in (1e9, 1e12, 1e18)):
        return InferredColumn(None, f"left out: it holds Unix times; {_DERIVE}")
    on_days = all(int(number) in _SPREADSHEET_DAYS for number in numbers[[0, -1]])
    if on_days and _NAMES_A_DATE.fullmatch(fold(name)):
        return InferredColumn(None, f"left out: it holds dates; {_DERIVE}")
    missing = _missing_note(cells, int(counts.sum()))
    if not cells.is_number.all():
        missing += f', counting text such as "{cells.values[int(cells.is_number.sum())]}"'
    if numbers.tolist() == [0, 1]:
        return InferredColumn(
            cells.category(name, np.flatnonzero(cells.is_number)), f"0 or 1{missing}"
        )
    cuts = even_cuts(numbers, counts, bins)
    shares = shares_of(np.bincount(np.searchsorted(cuts, numbers), counts))
    note = f"numbers from {numbers[0]:g} to {numbers[-1]:g}{missing}"
    return InferredColumn(Number(name=name, cuts=tuple(cuts), shares=shares), note)


def _infer_text(name: str, cells: Cells) -> InferredColumn:
    distinct, filled = len(cells.keys), int(cells.counts.sum())
    if distinct == 1:
        return InferredColumn(None, "left out: it has only one value")
    dates = np.array([bool(_DATE.fullmatch(key)) for key in cells.keys])
    if cells.counts[dates].sum() > 0.8 * filled:
        return InferredColumn(None, f"left out: it holds dates; {_DERIVE}")
    if distinct > _FEW and len(units := [*filter(_WITH_UNIT.fullmatch, cells.keys)]) > distinct / 2:
        fix = f'remove the units, as in "{units[0]}", to have it read as numbers'
        if distinct > min(filled / 2, MAX_VALUES):
            return InferredColumn(None, f"left out: {fix}")
        return InferredColumn(cells.category(name), f"{distinct:,} values; {fix}")
    if distinct > _FEW and distinct > filled / 2:
        wordy = sum(key.count(" ") for key in cells.keys) > 2 * distinct
        kind = "free text" if wordy else "ids"
        return InferredColumn(None, f"left out: most values occur once, so it looks like {kind}")
    commonest = np.sort(np.argsort(-cells.counts, kind="stable")[:MAX_VALUES])
    note = f"{distinct:,} values"
    if distinct > MAX_VALUES:
        note += f", of which the {MAX_VALUES:,} commonest are kept"
    elif cells.is_number.any() and cells.is_word.any():
        note += ", numbers among them"
    note += _missing_note(cells, int(cells.counts[commonest].sum()))
    return InferredColumn(cells.category(name, commonest), note)


def _missing_note(cells: Cells, known: int) -> str:
    return f"; unknown in {cells.rows - known:,} of the rows" if known < cells.rows else ""


def _numbers_first(number: float) -> tuple[bool, float]:
    return (True, 0) if math.isnan(number) else (False, number)
