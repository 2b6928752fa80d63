"""The compiled sums, against the same sums written out."""

import numpy as np
import pytest

from needrate.models.attributes import Category
from needrate.trainer.dataset.examples import Examples
from needrate.trainer.experts.derivatives import hessian_of
from needrate.trainer.experts.growth import count_evidence
from needrate.trainer.experts.histograms import Cells, histograms_of, lanes_of
from needrate.trainer.experts.likelihood import Design, Point
from needrate.trainer.experts.memberships import SURE, Memberships

SHARES = 0.5, 0.3, 0.2
WIDE, NARROW = ((0, frozenset({0, 1})),), ((0, frozenset({1})), (1, frozenset({0})))
OTHER = ((2, frozenset({2})),)


def examples_of(levels, ratings):
    attributes = tuple(Category(name=name, values=tuple("xyz"), shares=SHARES) for name in "abc")
    rows = np.arange(len(ratings))
    return Examples(attributes, np.asfortranarray(levels), np.array(ratings), 4, rows, rows)


def somewhere(count):
    """Rows with some unknown cells, and their likelihood at arbitrary weights."""
    random = np.random.default_rng(0)
    levels = random.integers(-1, 3, (count, 3))
    rows = Memberships(examples_of(levels, (levels[:, 0] + random.integers(3, size=count)) % 4))
    design = Design.of(count_evidence([WIDE, NARROW, OTHER], rows), rows, np.full(4, 0.25))
    return rows, Point(design, random.random(7))


def test_an_unknown_cell_holds_by_its_share_and_a_narrower_expert_displaces():
    levels = [[0, 0, 2], [1, 0, 0], [1, -1, -1], [-1, -1, 0], [2, 0, 0]]
    rows, experts = Memberships(examples_of(levels, [0] * 5)), [WIDE, NARROW, OTHER]
    implies = rows.implications(experts)
    assert np.argwhere(implies).tolist() == [[1, 0]]
    expected = [[1, 0, 0.5, 0.8 - 0.15, 0], [0, 1, 0.5, 0.15, 0], [1, 0, 0.2, 0, 0]]
    assert rows.necessary(experts, implies) / SURE == pytest.approx(np.array(expected), abs=0.006)
    assert [expert.rows for expert in count_evidence(experts, rows)] == [3, 1, 1]


@pytest.mark.parametrize(("count", "tolerance"), [(700, 1e-4), (20_000, 0.06)])
def test_the_derivatives_are_those_of_a_softmax(count, tolerance):
    rows, point = somewhere(count)
    design = point.design
    changes = (design.features / SURE)[:, None] * design.terms[..., None]
    odds = np.exp(np.tensordot(point.weights, changes, 1))
    probabilities = odds / odds.sum(axis=0)
    assert point.probabilities == pytest.approx(probabilities, abs=1e-5)
    given = np.eye(4)[:, rows.examples.ratings]
    assert point.loss == pytest.approx(-(given * np.log(probabilities)).sum(), rel=1e-5)
    gradient = (changes * (given - probabilities)).sum(axis=(1, 2))
    assert point.gradient == pytest.approx(gradient, abs=0.01)
    centred = changes - (changes * probabilities).sum(axis=1, keepdims=True)
    hessian = np.einsum("ikr,jkr,kr->ij", centred, centred, probabilities)
    errors = hessian_of(design.features, design.directions, point.probabilities) - hessian
    assert (np.abs(errors) / np.sqrt(np.outer(*[hessian.diagonal()] * 2))).max() < tolerance


def test_a_histogram_counts_sure_rows_and_spreads_the_residuals_of_unknown_ones():
    rows, point = somewhere(500)
    levels, matching = rows.examples.levels[:, 1], rows.matching([WIDE])
    (histogram,) = histograms_of(Cells.of(rows.examples), matching, lanes_of(point), 4)
    for level, sums in enumerate(histogram[3:6]):
        sure = rows.examples.ratings[(matching[0] == SURE) & (levels == level)]
        assert sums[:4].tolist() == np.bincount(sure, minlength=4).tolist()
        chances = matching[0] / SURE * np.where(levels < 0, SHARES[level], levels == level)
        assert sums[4:8] == pytest.approx(point.residuals @ chances, abs=1e-3)
