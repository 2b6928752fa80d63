"""Answers batches of questions: picks the products, fuses the evidence, ranks."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from .answers import DEFAULT_TOP, Answer, Prediction, Question, Seen
from .attributes import UNKNOWN, UNSEEN, Integers
from .document import Document
from .encoding import Encoder, Profile
from .explaining import Explainer, by_row
from .fusion import Fused, Fusion
from .multiplying import MultipliedEvidence
from .reasoning import EvidentialReasoning
from .spelling import canonical, spell

# Rows are fused in chunks of about this many rows times experts, to bound the memory.
_CHUNK_CELLS = 1 << 19


class Predictor:
    def __init__(self, document: Document) -> None:
        self.encoder = Encoder(document)
        rule = EvidentialReasoning if document.method == "paper" else MultipliedEvidence
        self.fusion: Fusion = rule(document)
        self.explainer = Explainer(document, self.fusion)
        self._chunk_rows = max(64, _CHUNK_CELLS // max(len(document.experts), 128))
        self._names = np.array(self.encoder.names, object)
        self._catalogue = self.encoder.products.values if self.encoder.products else ()

    def fuse(self, levels: Integers, products: Integers | None = None) -> Iterator[Fused]:
        """Fuse rows of levels, a chunk at a time."""
        for start in range(0, len(levels), self._chunk_rows):
            chunk = slice(start, start + self._chunk_rows)
            chosen = None if products is None else products[chunk]
            yield self.fusion.fuse(self.encoder.rows(levels[chunk], chosen))

    def answer(
        self, questions: Sequence[Question], reasons: int | None
    ) -> tuple[list[Answer], Seen]:
        """One answer a question, with at most `reasons` reasons a prediction; None gives all."""
        profiles = self.encoder.tidy([question.profile for question in questions])
        codes = self.encoder.codes(profiles)
        levels = np.maximum(codes, UNKNOWN)
        wanted = list(map(self._wanted, questions, profiles, levels))
        counts = np.fromiter(map(len, wanted), np.intp, len(wanted))
        owners = np.repeat(np.arange(len(wanted)), counts)
        names, products = self._look_up(list(chain.from_iterable(wanted)))

        predictions: list[Prediction] = []
        answered = np.zeros(len(wanted), bool)
        for fused in self.fuse(levels[owners], products):
            chunk = slice(len(predictions), len(predictions) + len(fused.ignorance))
            predictions += self.explainer.predictions(fused, names[chunk], reasons)
            answered[owners[chunk][~fused.abstains]] = True
        ranked = by_row(predictions, counts)
        for several in np.flatnonzero(counts > 1).tolist():
            ranked[several].sort(key=lambda one: (-(one.satisfaction or 0), one.product))

        all_listed = np.bincount(owners, products == UNKNOWN, len(wanted)) == 0
        unknown = (levels == UNKNOWN) & ~self.encoder.supplied(all_listed)
        if self.encoder.product_position is not None:
            unknown[:, self.encoder.product_position] = ~all_listed
            codes[~all_listed, self.encoder.product_position] = UNSEEN
        unknown_names = self._names[np.nonzero(unknown)[1]].tolist()
        answers = list(map(Answer, by_row(unknown_names, unknown.sum(axis=1)), ranked))
        return answers, Seen(codes, unknown, len(wanted) - int(answered.sum()))

    def _wanted(self, question: Question, profile: Profile, levels: Integers) -> Sequence[str]:
        """The products to predict for. A model without products may be asked about ""."""
        if named := spell(question.product):
            return (named,)
        column = self.encoder.products
        if question.products is not None:
            distinct = {canonical(name): spell(name) for name in question.products}
            candidates: Sequence[str] = [name for name in distinct.values() if name]
        elif column is None:
            return ("",)
        elif named := spell(profile.get(column.name)):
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
        column = self.encoder.products
        levels = column.levels(given) if column else np.full(len(given), UNKNOWN)
        names = [
            name or None if level == UNKNOWN else self._catalogue[level]
            for name, level in zip(given, levels.tolist(), strict=True)
        ]
        return names, levels
