"""Writes each prediction's `because`. The tests hold the result to `events.Cause`."""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import pairwise, repeat

import numpy as np

from needrate.common.arrays import Floats
from needrate.events.types import to_json
from needrate.models import Model
from needrate.models.catalogue import Catalogue
from needrate.models.history.causes import strongest
from needrate.models.history.evidence import EXPERTS, HISTORY, LIMIT, PROFILE, REPUTATION
from needrate.models.queries import Predictions

from .parts import Parts, numbers_json

_LEAST_SHOWN = 5e-5


def _start(cause: str, text: str) -> bytes:
    return b'{"cause":%b,"text":%b,"effect":' % (to_json(cause), to_json(text))


def _ratings(count: int) -> str:
    return f"{count:,} rating{'s' * (count != 1)}"


@lru_cache(1 << 12)
def _reputation(count: int) -> bytes:
    text = (
        f"its reputation, from {_ratings(count)}"
        if count
        else "it is new, and like others that were rated"
    )
    return _start("reputation", text)


@lru_cache(1 << 12)
def _others(count: int) -> bytes:
    return _start(
        "other ratings", f"your other {_ratings(count)}" if count > 1 else "your one other rating"
    )


_PROFILE = b"}," + _start("profile", "the taste of customers like you")
_EXPERTS = b"}," + _start("experts", "what the experts expect")
_LIMIT = b"," + _start("limit", "the scale ends here")


class CauseWriter:
    def __init__(self, model: Model) -> None:
        self._catalogue, self._labels = model.catalogue, model.document.ratings.labels
        assert model.document.history
        self._values = np.array(model.document.history.values)
        self._satisfying = model.document.ratings.satisfying()
        self._direction = model.document.ratings.direction(self._values)
        self._counts = np.append(self._catalogue.popularity, 0).round().astype(np.intp)
        self._rated = lru_cache(1 << 16)(partial(_past_rating, self._catalogue, self._labels))

    def parts(self, predictions: Predictions, most: int | None) -> list[Parts]:
        effects = predictions.fused.effects
        limits = [b"}"] * len(effects)
        bent = np.flatnonzero(np.abs(effects[:, LIMIT]) >= _LEAST_SHOWN)
        for row, effect in zip(bent.tolist(), numbers_json(effects[bent, LIMIT]), strict=True):
            limits[row] = b"}%b%b}" % (_LIMIT, effect)
        return [
            *self._past_ratings(predictions, most),
            map(_reputation, self._counts[predictions.products].tolist()),
            numbers_json(effects[:, REPUTATION]),
            repeat(_PROFILE),
            numbers_json(effects[:, PROFILE]),
            repeat(_EXPERTS),
            numbers_json(effects[:, EXPERTS]),
            limits,
        ]

    def _past_ratings(self, predictions: Predictions, most: int | None) -> list[Parts]:
        """The strongest one by one, and the rest together."""
        tastes, fused = predictions.tastes, predictions.fused
        if tastes is None or not len(tastes.pulls):
            return []
        directions = self._directions(fused.probabilities)
        shown = strongest(tastes, predictions.queries, fused.features, directions, most)
        texts = list(map(self._rated, shown.products.tolist(), shown.ratings.tolist()))
        each = list(map(bytes.__mod__, texts, numbers_json(shown.effects)))
        ends = np.cumsum(shown.counts).tolist()
        rows = np.repeat(np.arange(len(ends)), shown.counts)
        rest = fused.effects[:, HISTORY] - np.bincount(rows, shown.effects, len(ends))
        counts = (tastes.histories.counts[predictions.queries] - shown.counts).tolist()
        return [
            [b"".join(each[start:end]) for start, end in pairwise([0, *ends])],
            [
                b"%b%b}," % (_others(count), effect) if count else b""
                for count, effect in zip(counts, numbers_json(rest), strict=True)
            ],
        ]

    def _directions(self, probabilities: Floats) -> Floats:
        """By row, the way in which its mean would have to move for it to satisfy more often."""
        if self._direction:
            return np.full(len(probabilities), self._direction)
        offsets = self._values - (probabilities * self._values).sum(axis=1, keepdims=True)
        return np.where((probabilities * offsets * self._satisfying).sum(axis=1) < 0, -1.0, 1.0)


def _past_rating(catalogue: Catalogue, labels: Sequence[str], product: int, rating: int) -> bytes:
    """A template that lacks only its effect."""
    start = _start("rating", f"you rated {catalogue.title(product)} {labels[rating]}")
    end = b',"product":%b,"rating":%b},' % (
        to_json(catalogue.ids[product]),
        to_json(labels[rating]),
    )
    return start.replace(b"%", b"%%") + b"%b" + end.replace(b"%", b"%%")
