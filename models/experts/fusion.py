"""The `fitted` method's fusion: multiply the evidence, and temper it by what is unknown."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.models.document import Document
from needrate.models.features import Rows
from needrate.recommend.scores import NOTHING, Pairs, Scores

from .matching import Matcher
from .necessity import PairNecessity, clause_probabilities

_TINY = 1e-12


class Personal(NamedTuple):
    """The experts' evidence, fused with reputation and taste. The fields are those of `Scores`."""

    probabilities: Floats
    """Shape (ratings, rows)."""
    ignorance: Floats
    effects: Floats
    features: Floats


Personaliser = Callable[[Floats, Floats], Personal]
"""Takes the experts' probabilities and ignorance."""


def row_sums(terms: Floats) -> Floats:
    """From shape (ratings, rows), a rating at a time: NumPy's order changes for a single row."""
    sums: Floats = sum(terms[1:], start=terms[0])
    return sums


def softmax(scores: Floats) -> Floats:
    """Shape (ratings, rows), in and out."""
    odds = np.exp(scores - scores.max(axis=0))
    probabilities: Floats = odds / row_sums(odds)
    return probabilities


def evidence(beliefs: Floats, base_rates: Floats) -> Floats:
    """log(q / p), less its mean over the ratings, which the softmax would cancel anyway."""
    logs = np.log(beliefs / base_rates)
    centred: Floats = logs - logs.mean(axis=-1, keepdims=True)
    return centred


class MultipliedEvidence:
    def __init__(self, document: Document) -> None:
        self._base_rates = base_rates = np.array(document.ratings.base_rates)
        weights = np.array([expert.weight for expert in document.experts])
        terms = weights[:, None] * evidence(document.beliefs(), base_rates)
        lengths = np.sqrt((terms**2).sum(axis=1))
        self.order = document.strongest_first(lengths)
        self.strengths = np.maximum(lengths[self.order], _TINY)
        self.favours = terms[self.order].argmax(axis=1)
        self.row_seconds = 1e-6 + 2e-8 * len(terms)
        self.terms = terms[self.order].T.copy()
        self.catch_all = np.array(document.catch_all) - np.mean(document.catch_all or ())
        # The mean square of the difference that a term makes between two ratings' scores.
        self.swings = self.strengths**2 * 2 / (len(base_rates) - 1)

        preconditions = [document.preconditions[position] for position in self.order]
        self._matcher = Matcher(document.attributes, preconditions)
        self._necessity = PairNecessity(document.attributes, preconditions)
        self._questions = _Questions(document, self.order, self.terms)
        nothing_known = np.full((1, len(document.attributes)), -1)
        self._variance_of_nothing = max(float(self._scores(nothing_known)[1][0]), _TINY)

    def fuse(self, rows: Rows, personalise: Personaliser | None = None) -> Scores:
        scores, variance, necessary, undecided, necessities = self._scores(rows.levels)
        tempering = tempering_by(variance)
        probabilities = softmax(scores / tempering)
        ignorance = np.minimum(variance / self._variance_of_nothing, 1)
        effects = features = np.empty((len(variance), 0))
        if personalise:
            probabilities, ignorance, effects, features = personalise(probabilities, ignorance)
        probabilities = np.ascontiguousarray(probabilities.T)
        if rows.blank.any():
            necessary = necessary.where(~rows.blank[necessary.rows])
            if not personalise:
                rates = self.without_profile(probabilities, rows.base_rates, rows.attribute_shares)
                np.copyto(probabilities, rates, where=rows.blank[:, None])
        return Scores(
            probabilities=probabilities,
            ignorance=np.where(rows.blank, 1, ignorance),
            abstains=rows.blank,
            ask_next=self._questions.next(rows, probabilities, tempering, undecided, necessities),
            necessary=necessary,
            effects=effects,
            features=features,
        )

    def probabilities(self, levels: Integers) -> Floats:
        """Shape (rows, ratings): by the experts alone, even where nothing is known."""
        scores, variance, *_ = self._scores(levels)
        return np.ascontiguousarray(softmax(scores / tempering_by(variance)).T)

    def without_profile(self, by_experts: Floats, base_rates: Floats, shares: Floats) -> Floats:
        """A product's own base rates, with their smoothing replaced by what its attributes say."""
        rates: Floats = base_rates + shares[:, None] * (by_experts - self._base_rates)
        return rates

    def _scores(self, levels: Integers) -> tuple[Floats, Floats, Pairs, Pairs, Floats]:
        """The expected scores and their variance, the necessary experts, and the undecided ones
        with their probabilities of being necessary.
        """
        possible, is_necessary, is_sure = self._matcher.possibly_necessary(levels)
        undecided = possible.where(in_doubt := np.flatnonzero(~is_sure))
        weights = np.ones(len(is_sure))
        weights[in_doubt] = necessities = self._necessity.of(levels, undecided)
        scores = np.array([possible.total(weights * term[possible.experts]) for term in self.terms])
        swings = necessities * (1 - necessities) * self.swings[undecided.experts]
        scores += self.catch_all[:, None]
        return scores, undecided.total(swings), possible.where(is_necessary), undecided, necessities


class _Questions:
    """Finds the close calls, and the answer that would move each one most."""

    def __init__(self, document: Document, order: Integers, terms: Floats) -> None:
        satisfied = document.ratings.satisfying()
        self._satisfied = satisfied if 0 < satisfied.sum() < len(satisfied) else None
        self._threshold = _log_odds(np.array(document.recommend_at))
        if self._satisfied is None:
            shifts = (terms**2).sum(axis=0)
        else:
            rates = np.array(document.ratings.base_rates)
            sides = rates / np.where(satisfied, rates[satisfied].sum(), -rates[~satisfied].sum())
            shifts = (terms * sides[:, None]).sum(axis=0) ** 2

        # An answer turns an expert's chance c into c/f, with probability f, or else into 0.
        # That is a variance of c²(1 - f)/f, times the square of the expert's shift in log-odds.
        longest = max(map(len, document.preconditions), default=0)
        self._attributes = np.zeros((longest, len(order)), np.intp)
        self._variances = np.zeros((longest, len(order)))
        for expert, position in enumerate(order):
            for slot, clause in enumerate(document.preconditions[position]):
                frequency = max(clause_probabilities(document.attributes, clause)[-1], _TINY)
                self._attributes[slot, expert] = clause[0]
                self._variances[slot, expert] = shifts[expert] * (1 - frequency) / frequency

    def next(
        self,
        rows: Rows,
        probabilities: Floats,
        tempering: Floats,
        undecided: Pairs,
        necessities: Floats,
    ) -> Integers:
        count, width = rows.askable.shape
        first_cells, squares = undecided.rows * width, necessities**2
        worth = np.zeros(count * width)
        for attributes, variances in zip(self._attributes, self._variances, strict=True):
            cells = first_cells + attributes[undecided.experts]
            worth += np.bincount(cells, squares * variances[undecided.experts], len(worth))
        by_attribute = np.where(rows.askable, worth.reshape(count, width), 0).copy(order="C")
        asks = rows.blank
        if self._satisfied is not None:
            margin = _log_odds((probabilities * self._satisfied).sum(axis=1)) - self._threshold
            asks = asks | ((margin * tempering) ** 2 < by_attribute.sum(axis=1))
        return np.where(asks & by_attribute.any(axis=1), by_attribute.argmax(axis=1), NOTHING)


def tempering_by(variance: Floats) -> Floats:
    return np.sqrt(1 + np.pi * variance / 8)


def _log_odds(probability: Floats) -> Floats:
    return np.log(np.maximum(probability, _TINY) / np.maximum(1 - probability, _TINY))
