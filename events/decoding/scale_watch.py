"""Notices ratings on another scale than the model's, such as 1 to 10 for 1 to 5.

Half of those look right, and mean something else. Only the *strays* around them, which the model's
scale lacks, give them away.
"""

import math
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from needrate.common.arrays import Integers
from needrate.common.values import as_number
from needrate.events.interactions import Interaction
from needrate.events.types import Rejection

OTHER_SCALE = "OtherScale"

_STRAYS = 5
_TURNS = 25
_FITS_TO_RECOVER = 20

_PLACEHOLDERS = {0, -1, -9, -99, -999, 99, 999, 9999}
_MOST_STRAYS_IN_A_TABLE = 0.02
_BY_CHANCE = 1e-12


@dataclass
class _Turn:
    """One customer's ratings in a row. However many they are, they are one voice."""

    customer: str
    stray: str = ""
    positions: list[int] = field(default_factory=list)


class ScaleWatch:
    """A stream is on another scale once five of its last 25 customers have given a stray, and
    until 20 ratings in a row have fitted.
    """

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels, self._is_numeric = labels, all(map(_is_number, labels))
        self._on_scale = frozenset(labels)
        self.problem = ""
        """What is wrong and how to mend it, while the stream is on another scale."""
        self._turns = deque[_Turn](maxlen=_TURNS)
        self._fits, self._last_to_stray = Counter[str](), ""

    def checked(self, interaction: Interaction) -> Interaction | Rejection:
        """Rejects a stray."""
        if interaction.kind != "rating" or interaction.rating in self._on_scale:
            return interaction
        return Rejection("UnknownRating", none_of(interaction.rating or "", self.labels))

    def see(self, interactions: Sequence[Interaction]) -> dict[int, Rejection]:
        """By position, those of the stream's next ratings that are not to be used, fit or not."""
        ratings = [(rated.customer, self._evidence(rated.rating)) for rated in interactions]
        problems = dict(self._of_single_customers(ratings))
        for turn in self._turns:
            turn.positions.clear()
        for position, (customer, stray) in enumerate(ratings):
            if not self._turns or self._turns[-1].customer != customer:
                self._turns.append(_Turn(customer))
            self._turns[-1].positions.append(position)
            if stray:
                self._note_stray(customer, stray)
                if not self.problem and self._is_widespread():
                    self.problem = self._described([turn.stray for turn in self._turns])
                    problems |= {at: self.problem for turn in self._turns for at in turn.positions}
            if self.problem:
                problems[position] = self.problem
                self._fits[customer] += not stray
                if self._fits.total() >= _FITS_TO_RECOVER:
                    self.problem = ""
                    self._turns.clear()
        return {at: Rejection(OTHER_SCALE, problem) for at, problem in problems.items()}

    def _evidence(self, rating: str | None) -> str:
        """A stray's text. A word among numbers, or the reverse, is a slip and not a scale."""
        if not rating or rating in self._on_scale:
            return ""
        return rating if _is_number(rating) == self._is_numeric else ""

    def _note_stray(self, customer: str, stray: str) -> None:
        self._turns[-1].stray = stray
        if customer == self._last_to_stray:  # One customer alone must not hold back the rest.
            del self._fits[customer]
        else:
            self._fits.clear()
        self._last_to_stray = customer

    def _is_widespread(self) -> bool:
        return len({turn.customer for turn in self._turns if turn.stray}) >= _STRAYS

    def _of_single_customers(self, ratings: Sequence[tuple[str, str]]) -> Iterator[tuple[int, str]]:
        """A turn with five strays is on another scale by itself."""
        for _, turn in groupby(range(len(ratings)), lambda at: ratings[at][0]):
            positions = list(turn)
            if len(strays := [ratings[at][1] for at in positions if ratings[at][1]]) >= _STRAYS:
                yield from dict.fromkeys(positions, self._described(strays)).items()

    def _described(self, strays: Sequence[str]) -> str:
        examples = ", ".join(sorted({stray[:20] for stray in strays if stray})[:_STRAYS])
        return (
            f"Ratings such as {examples} are on another scale than the model's"
            f" ({', '.join(self.labels)}), so those that come with them are not used either; send"
            " ratings on the model's scale, or publish a model that is trained on theirs"
        )


def sign_of_another_scale(
    labels: Sequence[str], base_rates: Sequence[float], levels: Integers, off_scale: Sequence[str]
) -> str:
    """For a whole table. Empty if there is none. `levels` are the ratings that fit."""
    numbers = Counter(map(as_number, off_scale))
    strays = {n: count for n, count in numbers.items() if n == n and n not in _PLACEHOLDERS}
    count, total = sum(strays.values()), len(levels) + len(off_scale)
    if count > max(1, _MOST_STRAYS_IN_A_TABLE * total):
        return f"{count:,} of {total:,} ratings are off the scale, up to {max(strays):g}"
    values = np.array(list(map(as_number, labels)))
    if len(np.unique(levels)) > 2 and (highest := values[levels].max()) <= values.max() / 2:
        share = np.array(base_rates)[values <= highest].sum()
        if share ** len(levels) < _BY_CHANCE:
            return f"none of {len(levels):,} ratings is above {highest:g}"
    return ""


def none_of(rating: str, labels: Sequence[str]) -> str:
    return f'"{rating:.100}" is none of {", ".join(labels)}'


def _is_number(text: str) -> bool:
    return not math.isnan(as_number(text))
