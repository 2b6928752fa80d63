"""From fused arrays to predictions that a person can read."""

from collections.abc import Sequence
from itertools import pairwise, repeat
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .answers import Prediction, Reason
from .attributes import Flags, Floats, Integers
from .document import Document
from .fusion import NOTHING, Fused, Fusion
from .matching import Pairs

T = TypeVar("T")

_DECIMALS = 4
_DECISIONS = np.array(["skip", "recommend", "ask", None], object)
_SKIP, _RECOMMEND, _ASK, _NO_DECISION = range(4)


def by_row(items: list[T], counts: Integers) -> list[list[T]]:
    """Cut a flat list into one list a row."""
    return [items[start:end] for start, end in pairwise([0, *np.cumsum(counts).tolist()])]


class Explainer:
    def __init__(self, document: Document, fusion: Fusion) -> None:
        self._labels = document.ratings.labels
        self._satisfied = document.ratings.satisfying()
        self._recommend_at = document.recommend_at
        self._strengths = fusion.strengths
        # Position -1 of these two gives None: no rating, and nothing to ask.
        self._ratings = _objects([*self._labels, None])
        self._questions = _objects([*document.attributes_by_name, None])
        self._ids = _objects([expert.id for expert in document.experts])[fusion.order]
        self._whens = _objects(document.descriptions())[fusion.order]
        self._favours = self._ratings[fusion.favours]

    def satisfaction(self, fused: Fused) -> Floats:
        """Rounded as it is shown, so that order and decisions agree with the printed figures."""
        satisfaction: Floats = (fused.probabilities * self._satisfied).sum(axis=1)
        return satisfaction.round(_DECIMALS)

    def recommends(self, fused: Fused) -> Flags:
        return np.asarray(self._decisions(fused) == _RECOMMEND)

    def predictions(
        self, fused: Fused, products: Sequence[str | None], reasons: int | None
    ) -> list[Prediction]:
        ratings = np.where(fused.abstains, NOTHING, fused.probabilities.argmax(axis=1))
        probabilities = np.round(fused.probabilities, _DECIMALS).tolist()
        return list(
            map(
                Prediction,
                products,
                self._ratings[ratings].tolist(),
                map(dict, map(zip, repeat(self._labels), probabilities)),
                np.round(fused.ignorance, _DECIMALS).tolist(),
                self.satisfaction(fused).tolist() if self._satisfied.any() else repeat(None),
                _DECISIONS[self._decisions(fused)].tolist(),
                self._questions[fused.ask_next].tolist(),
                self._reasons(fused.necessary, reasons),
            )
        )

    def _decisions(self, fused: Fused) -> Integers:
        asks = fused.abstains | (fused.ask_next != NOTHING)
        if not self._satisfied.any():
            return np.where(asks, _ASK, _NO_DECISION)
        settled = np.where(self.satisfaction(fused) >= self._recommend_at, _RECOMMEND, _SKIP)
        return np.where(asks, _ASK, settled)

    def _reasons(self, necessary: Pairs, most: int | None) -> list[list[Reason]]:
        rows, experts = necessary.rows, necessary.experts
        totals = necessary.total(self._strengths[experts])
        counts = np.bincount(rows, minlength=necessary.row_count)
        if most is not None:
            strongest = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows] < most
            rows, experts, counts = rows[strongest], experts[strongest], np.minimum(counts, most)
        reasons = map(
            Reason,
            self._ids[experts].tolist(),
            self._whens[experts].tolist(),
            self._favours[experts].tolist(),
            np.round(self._strengths[experts] / totals[rows], _DECIMALS).tolist(),
        )
        return by_row(list(reasons), counts)


def _objects(items: Sequence[object]) -> NDArray[Any]:
    return np.array(items, object)
