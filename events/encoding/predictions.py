"""The parts of one model's prediction events, as JSON.

Building and encoding an object for each prediction and reason would be a quarter of a worker's
time. So every possible part is encoded once, and a prediction is its parts joined. The tests hold
the result to `events.PredictionEvent`.
"""

from collections.abc import Iterable, Iterator
from itertools import compress, repeat
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from needrate.common.arrays import Flags, Floats
from needrate.common.lookup import UNKNOWN
from needrate.events.types import to_json
from needrate.models import Model
from needrate.models.catalogue import Catalogue
from needrate.models.decisions import DECISIONS, RECOMMEND, SKIP, STEPS, in_steps
from needrate.models.fusion import NOTHING
from needrate.models.matching import Pairs
from needrate.models.queries import Predictions

from .because import CauseWriter
from .parts import Parts, numbers_json


def _encoded(values: Iterable[object], template: bytes = b"%b") -> NDArray[Any]:
    return np.array([template % to_json(value) for value in values], object)


_FIGURES = _encoded(number / STEPS for number in range(STEPS + 1))
_WEIGHTS = np.array([*(figure + b"}" for figure in _FIGURES), b""], object)
_DECISIONS = _encoded([*DECISIONS, None], b',"decision":%b')


class _Products(dict[int, bytes]):
    """How each product's prediction starts. A large catalogue may change before most are used."""

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__({UNKNOWN: b""})
        self._catalogue = catalogue

    def __missing__(self, position: int) -> bytes:
        catalogue = self._catalogue
        title = catalogue.titles[position] if catalogue.titles else None
        return self.setdefault(position, _product(catalogue.ids[position], title, True))


class PredictionWriter:
    def __init__(self, model: Model) -> None:
        document, predictor = model.document, model.predictor
        labels, fusion = document.ratings.labels, predictor.fusion
        self._decider, self._strengths = predictor.decider, fusion.strengths
        self._has_satisfaction = bool(document.ratings.satisfied)
        names = predictor.featurizer.names
        self._unknown = [_subsets(names[at : at + 8]) for at in range(0, len(names), 8)]
        # Position -1 of each table serves for no rating, nothing to ask, or no further reason.
        catalogue, self._numbers = predictor.catalogue, document.ratings.numbers()
        self._catalogue, self._products = catalogue, _Products(catalogue)
        self._causes = CauseWriter(model) if document.history else None
        self._ratings = _encoded([*labels, None], b',"rating":%b,"probabilities":{')
        self._labels = [*_encoded(labels[:1], b"%b:"), *_encoded(labels[1:], b",%b:")]
        columns = [attribute.column for attribute in document.attributes]
        self._questions = _encoded([*columns, None], b',"ask_next":%b,"reasons":[')
        whens = document.descriptions()
        reasons = [
            b'{"expert":%d,"when":%b,"favours":%b,"weight":'
            % (document.experts[at].id, to_json(whens[at]), to_json(labels[favoured]))
            for at, favoured in zip(fusion.order, fusion.favours, strict=True)
        ]
        self._first_reasons = np.array([*reasons, b""], object)
        self._later_reasons = np.array([*(b"," + reason for reason in reasons), b""], object)

    def unknown(self, flags: Flags) -> list[Parts]:
        """Each row's names, eight columns a part, from flags of shape (rows, columns)."""
        parts: list[Parts] = []
        follows = np.zeros(len(flags), np.intp)
        for octets, table in zip(np.packbits(flags.T, axis=0), self._unknown, strict=True):
            if octets.any():
                parts.append(table[follows, octets].tolist())
                follows |= octets > 0
        return parts

    def predictions(self, predictions: Predictions, reasons: int | None) -> list[Parts]:
        fused = predictions.fused
        catalogue, positions = self._catalogue, predictions.products
        products = list(map(self._products.__getitem__, positions.tolist()))
        known = predictions.known.tolist()
        for row in np.flatnonzero(positions == UNKNOWN).tolist():
            products[row] = _product(
                predictions.names[row], None, known[row] if catalogue else None
            )
        for row in np.flatnonzero(~predictions.available).tolist():
            products[row] += b',"available":false'
        ratings = np.where(fused.abstains, NOTHING, fused.probabilities.argmax(axis=1))
        satisfaction = self._decider.satisfaction(fused.probabilities)
        decisions = self._decider.decisions(fused)
        is_unfit = catalogue.unfit(predictions.known, predictions.available) | predictions.barred
        decisions[is_unfit & (decisions == RECOMMEND)] = SKIP
        if predictions.explored is not None and predictions.chances is not None:
            how = zip(predictions.explored.tolist(), predictions.chances.tolist(), strict=True)
            products = [
                b'%b,"explored":%b,"propensity":%.6g' % (start, to_json(explored), chance)
                for start, (explored, chance) in zip(products, how, strict=True)
            ]
        parts: list[Parts] = [products, self._ratings[ratings].tolist()]
        for label, figures in zip(self._labels, _figures(fused.probabilities.T), strict=True):
            parts += repeat(label), figures
        parts += (
            repeat(b'},"expected":'),
            repeat(b"null")
            if self._numbers is None
            else numbers_json((fused.probabilities * self._numbers).sum(axis=1)),
            repeat(b',"ignorance":'),
            _figures(fused.ignorance),
            repeat(b',"satisfaction":'),
            _figures(satisfaction) if self._has_satisfaction else repeat(b"null"),
            _DECISIONS[decisions].tolist(),
            self._questions[fused.ask_next].tolist(),
            *self._reasons(fused.necessary, reasons),
        )
        if self._causes is None or reasons == 0:
            return [*parts, repeat(b'],"because":[]}')]
        return [
            *parts,
            repeat(b'],"because":['),
            *self._causes.parts(predictions, reasons),
            repeat(b"]}"),
        ]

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
        weights = _WEIGHTS[np.where(present, in_steps(shares), NOTHING)].tolist()
        for rank, (ranked, weighed) in enumerate(zip(experts, weights, strict=True)):
            yield (self._later_reasons if rank else self._first_reasons)[ranked].tolist()
            yield weighed


_writers: WeakKeyDictionary[Model, PredictionWriter] = WeakKeyDictionary()


def writer_for(model: Model) -> PredictionWriter:
    if model not in _writers:
        _writers[model] = PredictionWriter(model)
    return _writers[model]


def _product(name: str | None, title: str | None, known: bool | None) -> bytes:
    return to_json({"product": name, "title": title or None, "known": known})[:-1]


def _subsets(names: list[str]) -> NDArray[Any]:
    """Shape (2, 256): the names that a byte's bits select, to begin a list and to go on with it."""
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).tolist()
    lists = [to_json(list(compress(names, chosen)))[1:-1] for chosen in bits]
    return np.array([lists, [listed and b"," + listed for listed in lists]], object)


def _figures(shares: Floats) -> Any:
    return _FIGURES[in_steps(shares)].tolist()
