import numpy as np
import pytest
from ertool.er import er_algorithm

from needrate.events.types import ProfileEvent
from needrate.models.experts.fusion_paper import combine
from needrate.recommend.query import Options
from support import paper


def fuse(weights, beliefs):
    necessary, belief = np.arange(len(weights)), np.empty(len(beliefs[0]))
    ignorance = combine(necessary, np.array(weights, float), np.array(beliefs, float), belief)
    return [*belief, ignorance]


def test_the_papers_customer_gets_the_exact_figures():
    fused = paper.model().recommender.recommend([ProfileEvent(paper.CUSTOMER)], Options()).scores
    figures = [*(fused.probabilities[0] - fused.ignorance[0] / 3), fused.ignorance[0]]
    assert figures == pytest.approx([0.266222, 0.540755, 0.104730, 0.088292], abs=1e-6)
    assert figures == pytest.approx([0.26, 0.53, 0.10, 0.11], abs=0.025)


def test_the_more_specific_expert_displaces_the_other():
    (answer,) = paper.model().predict([paper.CUSTOMER], reasons=None)
    assert [reason["expert"] for reason in answer["predictions"][0]["reasons"]] == [9, 7, 10]


def test_a_lone_expert_keeps_its_evidence_body():
    assert fuse([7], [[0.2, 0.7]]) == pytest.approx([0.2, 0.7, 0.1])
    assert fuse([7], [[0, 1]]) == pytest.approx([0, 1, 0])


@pytest.mark.parametrize("seed", range(50))
def test_fusion_agrees_with_ertool(seed):
    random = np.random.default_rng(seed)
    experts, ratings = random.integers(2, 12), random.integers(2, 6)
    beliefs = random.dirichlet(np.ones(ratings + 1), experts)[:, :-1]
    weights = random.integers(1, 100, experts)
    expected = er_algorithm(weights, beliefs, experts, ratings, round=12)
    assert fuse(weights, beliefs) == pytest.approx(list(expected), abs=1e-9)


def test_with_no_necessary_expert_it_abstains_and_asks():
    (answer,) = paper.model().predict([{"Age": "O"}])
    (prediction,) = answer["predictions"]
    assert (prediction["rating"], prediction["ignorance"]) == (None, 1)
    assert (prediction["decision"], prediction["ask_next"]) == ("ask", "CPU")


def test_it_asks_only_among_the_named_columns():
    (answer,) = paper.model(ask=("Audio", "Battery")).predict([{"Age": "O"}])
    assert answer["predictions"][0]["ask_next"] == "Battery"
