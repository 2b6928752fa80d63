"""The experts and the history as a part of a model: the `Scorer` that gives satisfaction."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np

from needrate.common.arrays import Floats, Integers, IntegerTable, Singles, SingleTable
from needrate.common.lookup import UNKNOWN
from needrate.recommend.objective import Objective, Scale
from needrate.recommend.query import ALL_REASONS, Histories
from needrate.recommend.retrieval import (
    PRODUCT_SECONDS,
    Best,
    Ranking,
    Rankings,
    answered,
    highest,
    spare,
)
from needrate.recommend.scores import Scores

from .document import Document
from .experts.fusion import Experts
from .experts.fusion_paper import paper_experts
from .experts.grouping import ExpertParts, Groups
from .factors.evidence import Factors
from .factors.parameters import Calibration
from .factors.screen import Screen
from .factors.tastes import Tastes, TasteSolver, solve
from .factors.vectors import vectors_of
from .features import Featurizer
from .rating import Rater, rank, rate

_SCREENED_FACTOR = 12
"""A list by satisfaction rates this many times as many, of those that the screen puts first."""
_FEW_PRODUCTS = 100
_ROWS_AT_ONCE = 1 << 16


class Scorer:
    def __init__(self, document: Document, featurizer: Featurizer, ranks: bool = True) -> None:
        """Unless it `ranks`, it is quicker to make, and a list by satisfaction is slow."""
        # With no ratings there are no experts, and the paper's method needs none.
        self.featurizer, is_paper = (
            featurizer,
            document.method == "paper" or not document.ratings.labels,
        )
        self.experts, self.order = (paper_experts if is_paper else Experts.fitted)(document)
        """And the position in the document of each."""
        scale, catalogue, history = document.ratings, featurizer.catalogue, document.history
        self._scale = Scale(scale.labels, None, scale.satisfying(), document.recommend_at)
        self._no_factors = Factors.none(featurizer.product_levels)
        self.rater = Rater(
            featurizer.layout,
            self.experts,
            Factors.of(document, history, featurizer.product_levels)
            if history
            else self._no_factors,
            self._scale.satisfying,
            float(document.recommend_at),
            np.ascontiguousarray(catalogue.base_rates),
            catalogue.attribute_shares,
        )
        self.row_seconds = (1e-6 if history else 3e-7) + 4e-9 * len(self.order)
        self.solver = self._no_solver = TasteSolver.none(document.attributes)
        self._groups: Groups | None = None
        self._screen: Screen | None = None
        if history:
            vectors, values = self.rater.factors.vectors, np.array(history.values)
            expected = self.expected_without_profile(values, np.arange(len(catalogue)))
            rates = np.array(scale.base_rates)
            self.solver = TasteSolver.of(
                history, document.attributes, rates, vectors.rows, expected
            )
            if ranks and 0 < len(scale.satisfied) < len(scale.labels) and scale.direction(values):
                groups = Groups.of(document, featurizer)
                parts = ExpertParts(document, featurizer, self.experts, self.order, groups)
                self._screen = Screen(document, parts, vectors)
        elif ranks and not is_paper:
            self._groups = Groups.of(document, featurizer)

    def updated(self, featurizer: Featurizer, changed: Integers) -> Self:
        """A copy for a catalogue whose levels differ at these positions."""
        scorer: Self = copy(self)
        scorer.featurizer, scorer.rater = (
            featurizer,
            self.rater._replace(layout=featurizer.layout),
        )
        if len(changed):
            scorer._groups = self._groups and self._groups.updated(featurizer, changed)
            scorer._screen = self._screen and self._screen.updated(featurizer, changed)
            scorer.solver = scorer._with_added(self.solver, changed)
        return scorer

    def _with_added(self, solver: TasteSolver, changed: Integers) -> TasteSolver:
        trained, featurizer = len(solver.expected), self.featurizer
        if solver is self._no_solver or not len(new := changed[changed >= trained]):
            return solver
        more = len(featurizer.catalogue) - trained - len(solver.added)
        added, sides = np.pad(solver.added, [(0, more), (0, 0)]), featurizer.layout.sides
        vectors = vectors_of(self.rater.factors.vectors, sides, new, featurizer.levels_of(new))
        expected = self.expected_without_profile(solver.values, new)
        added[new - trained] = np.column_stack([vectors, expected])
        return solver._replace(added=added)

    def calibrated(self, calibration: Calibration) -> Self:
        scorer: Self = copy(self)
        scorer.rater = self.rater._replace(factors=self.rater.factors.calibrated(calibration))
        return scorer

    def customers(self, levels: IntegerTable, histories: Histories) -> Tastes:
        columns = histories.counts, histories.products, histories.ratings
        return solve(self.solver, levels, *(np.ascontiguousarray(c, np.intp) for c in columns))

    def score(
        self,
        customers: Tastes,
        owners: Integers,
        products: Integers,
        offered: IntegerTable | None = None,
        reasons: int | None = 0,
        profiles: Integers | None = None,
    ) -> Scores:
        """`profiles` has each row's position among the customers' levels, if not its owner's."""
        offered = np.empty((len(owners), 0), np.intp) if offered is None else offered
        rows = owners, owners if profiles is None else profiles, products, offered
        return rate(self.rater, customers, *rows, ALL_REASONS if reasons is None else reasons)

    def by_experts(self, levels: Integers, products: Integers, are_current: bool = False) -> Floats:
        """Shape (rows, ratings): their probabilities, even where nothing is known.

        If the `levels` of products `are_current`, they win over the catalogue's.
        """
        layout = self.rater.layout._replace(may_abstain=False)
        rater = self.rater._replace(layout=layout, factors=self._no_factors)
        levels, products = (np.ascontiguousarray(each, np.intp) for each in (levels, products))
        rows, nothing = np.arange(len(levels)), np.zeros(0, np.intp)
        tastes = solve(self._no_solver, levels, np.zeros_like(rows), nothing, nothing)
        offered = levels if are_current else np.empty((len(levels), 0), np.intp)
        return rate(rater, tastes, rows, rows, products, offered, 0).probabilities

    def expected_without_profile(self, values: Floats, products: Integers) -> Floats:
        """Each one's rating by the experts, for a customer who is unknown."""
        chunks = np.split(products, range(_ROWS_AT_ONCE, len(products), _ROWS_AT_ONCE))
        rows = (self.by_experts(self.featurizer.levels_of(some), some) for some in chunks)
        return np.concatenate([(each * values).sum(axis=1) for each in rows])

    def best_scoring(
        self,
        customers: Tastes,
        objective: Objective,
        rankings: Sequence[Ranking],
        interests: SingleTable,
        power: float,
    ) -> list[Best]:
        return answered(
            rankings,
            objective,
            lambda asked: rank(self.rater, customers, asked, interests, power, 0),
        )

    def most_satisfying(
        self, customers: Tastes, objective: Objective, rankings: Sequence[Ranking]
    ) -> list[Best]:
        count, groups = len(objective.ids), self._groups

        def rated(rankings: Sequence[Ranking], rough: Singles, most: int) -> list[Best]:
            def answer(asked: Rankings) -> None:
                rank(self.rater, customers, asked, rough[None], np.nan, most)

            return answered(rankings, objective, answer)

        if groups and count > _FEW_PRODUCTS + 2 * len(groups.examples):
            values = (self._by_groups(groups, customers, each.customer) for each in rankings)
            return [
                highest(objective, v[None], [r])[0] for v, r in zip(values, rankings, strict=True)
            ]
        if (screen := self._screen) and count > _SCREENED_FACTOR * spare(1):
            return [
                rated([each], screen.scores(customers, each.customer), _SCREENED_FACTOR)[0]
                for each in rankings
            ]
        return rated(rankings, np.zeros(count, np.float32), count)

    def ranking_seconds(self, top: int) -> float:
        count = len(self.featurizer.catalogue)
        rows = min(_SCREENED_FACTOR * spare(top), count) if self._screen else count
        rows = len(self._groups.examples) if self._groups else rows
        return (
            1e-4 * (count > _FEW_PRODUCTS) + 10 * PRODUCT_SECONDS * count + rows * self.row_seconds
        )

    def neighbours(self, position: int, count: int) -> list[tuple[int, float]]:
        return (
            self.rater.factors.vectors.neighbours(position, count)
            if len(self.solver.values)
            else []
        )

    def _by_groups(self, groups: Groups, tastes: Tastes, customer: int) -> Singles:
        """Every product's satisfaction. Those that no expert tells apart are rated once."""
        levels, examples = tastes.levels[customer], groups.examples
        by_group = self.by_experts(np.tile(levels, (len(examples), 1)), examples)
        layout = self.rater.layout
        if not layout.may_abstain or (levels[~self.featurizer.of_product] != UNKNOWN).any():
            return self._scale.satisfaction(by_group).astype(np.float32)[groups.of_product]
        # The row is blank, so each product's own ratings count.
        rates, shares = self.rater.base_rates, self.rater.attribute_shares
        rows = np.minimum(np.arange(len(groups.of_product)), len(rates) - 1)
        own = rates[rows] + shares[rows, None] * (by_group - rates[-1])[groups.of_product]
        return self._scale.satisfaction(own).astype(np.float32)
