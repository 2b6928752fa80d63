"""From fused arrays to predictions that a person can read, as JSON.

Building and encoding an object for each prediction and reason would be a quarter of a worker's
time. So every possible part is encoded once, and a prediction is its parts joined. The tests hold
the result to `answers.Prediction`.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from msgspec import Raw
from msgspec.json import encode
from numpy.typing import NDArray

from .attributes import Flags, Floats, Integers
from .document import Document
from .fusion import NOTHING, Fused, Fusion
from .matching import Pairs

Parts = Iterable[bytes]
"""One part of each row's prediction."""

_SCALE = 10_000
_SKIP, _RECOMMEND, _ASK, _NO_DECISION = range(4)


def encoded(values: Iterable[object], template: bytes = b"%b") -> NDArray[Any]:
    return np.array([template % encode(value) for value in values], object)


_FIGURES = encoded(number / _SCALE for number in range(_SCALE + 1))
_WEIGHTS = np.array([*(figure + b"}" for figure in _FIGURES), b""], object)
_DECISIONS = encoded(["skip", "recommend", "ask", None], b',"decision":%b')


class Explainer:
    def __init__(self, document: Document, fusion: Fusion) -> None:
        labels = document.ratings.labels
        self._satisfied = document.ratings.satisfying()
        self._recommend_at = document.recommend_at
        self._strengths = fusion.strengths
        # Position -1 of each table serves for no rating, nothing to ask, or no further reason.
        self._ratings = encoded([*labels, None], b',"rating":%b,"probabilities":{')
        self._labels = [*encoded(labels[:1], b"%b:"), *encoded(labels[1:], b",%b:")]
        self._questions = encoded(
            [*document.attributes_by_name, None], b',"ask_next":%b,"reasons":['
        )
        whens = document.descriptions()
        reasons = [
            b'{"expert":%d,"when":%b,"favours":%b,"weight":'
            % (document.experts[at].id, encode(whens[at]), encode(labels[favoured]))
            for at, favoured in zip(fusion.order, fusion.favours, strict=True)
        ]
        self._first_reasons = np.array([*reasons, b""], object)
        self._later_reasons = np.array([*(b"," + reason for reason in reasons), b""], object)

    def satisfaction(self, fused: Fused) -> Floats:
        """Rounded as it is shown, so that order and decisions agree with the printed figures."""
        return _steps((fused.probabilities * self._satisfied).sum(axis=1)) / _SCALE

    def recommends(self, fused: Fused) -> Flags:
        return np.asarray(self._decisions(fused, self.satisfaction(fused)) == _RECOMMEND)

    def predictions(
        self, fused: Fused, products: Sequence[bytes], reasons: int | None
    ) -> list[Raw]:
        """`products` are encoded names."""
        ratings = np.where(fused.abstains, NOTHING, fused.probabilities.argmax(axis=1))
        satisfaction = self.satisfaction(fused)
        parts: list[Parts] = [repeat(b'{"product":'), products, self._ratings[ratings].tolist()]
        for label, chances in zip(self._labels, _figures(fused.probabilities.T), strict=True):
            parts += repeat(label), chances
        parts += (
            repeat(b'},"ignorance":'),
            _figures(fused.ignorance),
            repeat(b',"satisfaction":'),
            _figures(satisfaction) if self._satisfied.any() else repeat(b"null"),
            _DECISIONS[self._decisions(fused, satisfaction)].tolist(),
            self._questions[fused.ask_next].tolist(),
            *self._reasons(fused.necessary, reasons),
            repeat(b"]}"),
        )
        return list(map(Raw, map(b"".join, zip(*parts, strict=False))))

    def _decisions(self, fused: Fused, satisfaction: Floats) -> Integers:
        asks = fused.abstains | (fused.ask_next != NOTHING)
        if not self._satisfied.any():
            return np.where(asks, _ASK, _NO_DECISION)
        return np.where(asks, _ASK, np.where(satisfaction >= self._recommend_at, _RECOMMEND, _SKIP))

    def _reasons(self, necessary: Pairs, most: int | None) -> Iterator[Parts]:
        """Every row's strongest reason and its weight, then every row's next, and so on."""
        if not len(necessary.rows):
            return
        strengths = self._strengths[necessary.experts]
        counts = np.bincount(necessary.rows, minlength=necessary.row_count)
        ranks = np.arange(counts.max())[:most, None]
        present = ranks < counts
        pairs = (np.cumsum(counts) - counts + ranks) * present
        experts = np.where(present, necessary.experts[pairs], NOTHING)
        shares = strengths[pairs] / necessary.total(strengths)[necessary.rows[pairs]]
        weights = _WEIGHTS[np.where(present, _steps(shares), NOTHING)].tolist()
        for rank, (ranked, weighed) in enumerate(zip(experts, weights, strict=True)):
            yield (self._later_reasons if rank else self._first_reasons)[ranked].tolist()
            yield weighed


def _steps(shares: Floats) -> Integers:
    steps: Integers = np.rint(shares * _SCALE).astype(np.intp)
    return steps


def _figures(shares: Floats) -> Any:
    return _FIGURES[_steps(shares)].tolist()
