"""A column's distinct values, and which spellings are one value."""

import math
import re
from collections import Counter, defaultdict

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.common.values import FLAGS, as_number, canonical, is_null, to_text
from needrate.models.attributes import Category

# Text that stands for a missing value among numbers. Among words, each is a value like any other.
_NO_NUMBER = re.compile(
    r"n/?a|n\.a\.?|nan|null|none|nil|\\n|<na>|#[a-z].*|\W+|unknown|missing|[+-]?inf(?:inity)?"
)
# Among words, "None" may be a value, but these are how a database exports a gap.
_NO_VALUE = ("", "NULL", "null", "\\N")
_FEW = 20


class Cells:
    """A column's distinct values, each under its commonest spelling, numbers first."""

    def __init__(self, cells: list[str], exact: bool = False, flags: bool = True) -> None:
        """With `exact`, each text is a value of its own. `flags` merges 1, true, yes and so on."""
        self.rows = len(cells)
        given = {cell: n for cell, n in Counter(cells).most_common() if cell not in _NO_VALUE}
        keys = {cell: canonical(cell) for cell in given}
        self.is_flag = flags and not exact and _is_flag(keys)
        if self.is_flag:
            keys = {cell: key for cell, key in keys.items() if key in FLAGS}
        elif exact or _has_codes(keys):
            keys = {cell: f"{key}\0{cell}" for cell, key in keys.items()}
        is_mixed = self.is_flag and len(set(keys.values())) > 2
        spellings: dict[str, str] = {}
        counts: Counter[str] = Counter()
        self.merged: tuple[str, str] | None = None
        """Two spellings that count as one value, if there are any."""
        for cell, key in keys.items():
            key = to_text(FLAGS[key]) if is_mixed else key
            if spellings.setdefault(key, cell) != cell:
                self.merged = self.merged or (spellings[key], cell)
            counts[key] += given[cell]
        if is_mixed:
            spellings = {key: key for key in spellings}
        numbers = {key: as_number(key.partition("\0")[0]) for key in counts}
        self.keys = sorted(counts, key=lambda key: (*_numbers_first(numbers[key]), key))
        self.values = [spellings[key] for key in self.keys]
        self.counts: Integers = np.array([counts[key] for key in self.keys], np.intp)
        self.numbers: Floats = np.array([numbers[key] for key in self.keys], float)
        self.is_number = ~np.isnan(self.numbers)
        self.keys = [key.partition("\0")[0] for key in self.keys]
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


def _is_flag(keys: dict[str, str]) -> bool:
    words = {key for cell, key in keys.items() if not is_null(cell) and cell != "NA"}
    letters = words & set("tfyn")  # T, Y and N alone are more likely three codes.
    are_paired = letters <= set("tf") or letters <= set("yn") or len(letters) == 4
    return words <= FLAGS.keys() and len({FLAGS[word] for word in words}) == 2 and are_paired


def _has_codes(keys: dict[str, str]) -> bool:
    """Whether spellings that would merge are random codes, such as aB3x and Ab3X."""
    if len(set(keys.values())) == len(keys):
        return False
    alike = defaultdict(list)
    for cell, key in keys.items():
        alike[key].append(cell)
    # Among words, one odd spelling is usual, as in iPhone and iphone.
    return any(
        sum(map(_is_oddly_cased, spellings)) > (0 if re.search(r"\d", key) else 1)
        for key, spellings in alike.items()
        if len(spellings) > 1
    )


def _is_oddly_cased(text: str) -> bool:
    """With a capital inside a word that is not all capitals."""
    return text.isalnum() and not text.isupper() and text[1:] != text[1:].lower()


def _numbers_first(number: float) -> tuple[bool, float]:
    return (True, 0) if math.isnan(number) else (False, number)
