"""Answers batches of questions: picks the products, fuses the evidence, ranks."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from operator import neg
from typing import TypeVar

import numpy as np
from msgspec import Raw
from msgspec.json import encode

from .answers import DEFAULT_TOP, Answer, Question, Seen
from .attributes import UNKNOWN, UNSEEN, Integers
from .document import Document
from .explaining import Explainer, encoded
from .features import Columns, Featurizer
from .fusion import Fused, Fusion
from .fusion_fitted import MultipliedEvidence
from .fusion_paper import EvidentialReasoning
from .values import canonical, to_text

T = TypeVar("T")

# Rows are fused in chunks of about this many rows times experts, to bound the memory.
_CHUNK_CELLS = 1 << 19


class Predictor:
    def __init__(self, document: Document) -> None:
        self.featurizer = Featurizer(document)
        rule = EvidentialReasoning if document.method == "paper" else MultipliedEvidence
        self.fusion: Fusion = rule(document)
        self.explainer = Explainer(document, self.fusion)
        self._chunk_rows = max(64, _CHUNK_CELLS // max(len(document.experts), 128))
        self._names = np.array(self.featurizer.names, object)
        self._catalogue = self.featurizer.products.values if self.featurizer.products else ()
        self._product_names = np.array(self._catalogue, object)
        self._encoded_catalogue = encoded([*self._catalogue, None])

    def fuse(self, levels: Integers, products: Integers | None = None) -> Iterator[Fused]:
        """Fuse rows of levels, a chunk at a time."""
        for start in range(0, len(levels), self._chunk_rows):
            chunk = slice(start, start + self._chunk_rows)
            chosen = None if products is None else products[chunk]
            yield self.fusion.fuse(self.featurizer.rows(levels[chunk], chosen))

    def answer(
        self, questions: Sequence[Question], reasons: int | None
    ) -> tuple[list[Answer], Seen]:
        """One answer a question, with at most `reasons` reasons a prediction; None gives all."""
        columns = self.featurizer.columns([question.profile for question in questions])
        codes = self.featurizer.codes(columns)
        levels = np.maximum(codes, UNKNOWN)
        counts, names, products = self._products(questions, columns, levels)
        owners = np.repeat(np.arange(len(counts)), counts)

        spelled = self._encoded_catalogue[products].tolist()
        for stranger in np.flatnonzero(products == UNKNOWN).tolist():
            spelled[stranger] = encode(names[stranger])

        predictions: list[Raw] = []
        satisfactions: list[float] = []
        answered = np.zeros(len(counts), bool)
        for fused in self.fuse(levels[owners], products):
            chunk = slice(len(predictions), len(predictions) + len(fused.ignorance))
            predictions += self.explainer.predictions(fused, spelled[chunk], reasons)
            satisfactions += self.explainer.satisfaction(fused).tolist()
            answered[owners[chunk][~fused.abstains]] = True
        if counts.max(initial=0) > 1:
            keys = list(zip(owners.tolist(), map(neg, satisfactions), names, strict=True))
            predictions = [predictions[at] for at in sorted(range(len(keys)), key=keys.__getitem__)]
        ranked = _by_row(predictions, counts)

        all_listed = np.bincount(owners, products == UNKNOWN, len(counts)) == 0
        unknown = (levels == UNKNOWN) & ~self.featurizer.supplied(all_listed)
        if self.featurizer.product_position is not None:
            unknown[:, self.featurizer.product_position] = ~all_listed
            codes[~all_listed, self.featurizer.product_position] = UNSEEN
        unknown_names = self._names[np.nonzero(unknown)[1]].tolist()
        answers = list(map(Answer, _by_row(unknown_names, unknown.sum(axis=1)), ranked))
        return answers, Seen(codes, unknown, len(counts) - int(answered.sum()))

    def _products(
        self, questions: Sequence[Question], columns: Columns, levels: Integers
    ) -> tuple[Integers, list[str | None], Integers]:
        """How many products each question is about, and the names and levels of all."""
        position, column = self.featurizer.product_position, self.featurizer.products
        in_profiles = [None] * len(questions) if position is None else columns[position]
        named = [
            own if question.product is None and question.products is None else question.product
            for question, own in zip(questions, in_profiles, strict=True)
        ]
        if column and (listed := column.codes(named)).min(initial=0) >= 0:
            return np.ones(len(named), np.intp), self._product_names[listed].tolist(), listed
        wanted = list(map(self._wanted, questions, in_profiles, levels))
        counts = np.fromiter(map(len, wanted), np.intp, len(wanted))
        return counts, *self._look_up(list(chain.from_iterable(wanted)))

    def _wanted(self, question: Question, in_profile: object, levels: Integers) -> Sequence[str]:
        """The products to predict for. A model without products may be asked about ""."""
        if named := to_text(question.product):
            return (named,)
        if question.products is not None:
            distinct = {canonical(name): to_text(name) for name in question.products}
            candidates: Sequence[str] = [name for name in distinct.values() if name]
        elif self.featurizer.products is None:
            return ("",)
        elif named := to_text(in_profile):
            return (named,)
        else:
            candidates = self._catalogue
        top = question.top or DEFAULT_TOP
        return candidates if len(candidates) <= top else self._best(candidates, levels, top)

    def _best(self, candidates: Sequence[str], levels: Integers, top: int) -> list[str]:
        names, products = self._look_up(candidates)
        repeated = np.broadcast_to(levels, (len(names), len(levels)))
        fused = self.fuse(repeated, products)
        satisfaction = np.concatenate([self.explainer.satisfaction(chunk) for chunk in fused])
        best = sorted(zip((-satisfaction).tolist(), map(str, names), strict=True))[:top]
        return [name for _, name in best]

    def _look_up(self, given: Sequence[str]) -> tuple[list[str | None], Integers]:
        """Each product's name, as training spelled it if it was there, and its level."""
        column = self.featurizer.products
        levels = column.levels(given) if column else np.full(len(given), UNKNOWN)
        names = [
            name or None if level == UNKNOWN else self._catalogue[level]
            for name, level in zip(given, levels.tolist(), strict=True)
        ]
        return names, levels


def _by_row(items: list[T], counts: Integers) -> list[list[T]]:
    """Cut a flat list into one list a row."""
    return [items[start:end] for start, end in pairwise([0, *np.cumsum(counts).tolist()])]
