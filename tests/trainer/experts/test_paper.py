import numpy as np
import pandas as pd
import pytest
from mlxtend.frequent_patterns import apriori

from needrate.models import NeedrateError
from needrate.models.attributes import Category
from needrate.sandbox import laptops
from needrate.trainer.dataset.examples import Examples
from needrate.trainer.experts.learned import LearnedExpert
from needrate.trainer.experts.mining import mine
from needrate.trainer.experts.pruning import coverage, with_coverage, without_inferior
from needrate.trainer.experts.weights import WEIGHT_FLOOR, Network, weigh
from needrate.trainer.settings import Settings
from needrate.trainer.training import train
from support import paper


def settings(**chosen):
    return Settings(**{"rating": "rating", "method": "paper", **chosen})


def examples(levels, ratings, attributes=None):
    levels, ratings = np.array(levels), np.array(ratings)
    attributes = attributes or tuple(
        Category(name=f"a{at}", values=tuple("pqrs"[:size]), shares=(1 / size,) * size)
        for at, size in enumerate(levels.max(axis=0) + 1)
    )
    return Examples(
        attributes,
        levels,
        ratings,
        ratings.max() + 1,
        np.arange(len(ratings)),
        np.full(len(ratings), -1),
    )


def the_papers_experts():
    document = paper.document(numbers=paper.EXPERTS)
    return {
        LearnedExpert(precondition, expert.beliefs, expert.rows): expert.id
        for expert, precondition in zip(document.experts, document.preconditions, strict=True)
    }


def test_the_papers_experts_prune_as_it_lists():
    numbers = the_papers_experts()
    superior = without_inferior(list(numbers), settings().tolerance)
    assert set(paper.EXPERTS) - {numbers[expert] for expert in superior} == {5, 6, 8}

    # The paper's rows are not public. These synthetic ones have its count for R1: necessary for 2.
    rows = ["YAGAGA", "OGGAGA", "MGAAGA", "OGAGGA", "MGAGGA", "OGAAAG", "YGGGGA"] * 4
    rows += ["MAGAGA"] * 2
    levels = [
        [a.values.index(v) for a, v in zip(paper.ATTRIBUTES, row, strict=True)] for row in rows
    ]
    table = examples(levels, [0] * len(rows), paper.ATTRIBUTES)
    assert coverage(superior, table)[0] == 2
    kept = with_coverage(superior, table, settings().min_coverage)
    assert [numbers[expert] for expert in kept] == [2, 3, 4, 7, 9, 10, 11]


def test_a_wider_tolerance_makes_more_experts_inferior():
    numbers = the_papers_experts()
    assert 9 not in {numbers[expert] for expert in without_inferior(list(numbers), 0.02)}


@pytest.mark.parametrize("seed", range(20))
def test_mining_agrees_with_mlxtend(seed):
    random = np.random.default_rng(seed)
    rows, longest = 128, int(random.integers(1, 5))
    table = examples(random.integers(-1, 3, (rows, 5)), random.integers(0, 3, rows))
    support, confidence = random.choice([2, 3, 6]) / rows, random.choice([0.125, 0.25, 0.5])

    items = {(a, v): table.levels[:, a] == v for a in range(5) for v in range(3)}
    items |= {("rating", k): table.ratings == k for k in range(3)}
    names = list(items)
    found = apriori(pd.DataFrame(dict(enumerate(items.values()))), support, max_len=longest + 1)
    supports = {
        frozenset(names[i] for i in s): x
        for x, s in zip(found.support, found.itemsets, strict=True)
    }
    expected = {
        (itemset - {item}, item[1]): share / supports[itemset - {item}]
        for itemset, share in supports.items()
        for item in itemset
        if item[0] == "rating"
        and len(itemset) > 1
        and share >= confidence * supports[itemset - {item}]
    }

    chosen = settings(min_support=support, min_confidence=confidence, max_conditions=longest)
    mined = {
        (frozenset((a, min(levels)) for a, levels in expert.precondition), rating): belief
        for expert in mine(table, range(5), chosen)
        for rating, belief in enumerate(expert.beliefs)
        if belief
    }
    assert mined == pytest.approx(expected)


@pytest.mark.parametrize("threshold", ["min_support", "min_confidence"])
def test_a_rule_exactly_at_a_threshold_is_kept(threshold):
    (expert,) = mine(examples([[0]] * 25, [0] * 7 + [1] * 18), [0], settings(**{threshold: 0.28}))
    assert expert.beliefs == (7 / 25, 18 / 25)


def test_mining_past_the_cap_says_what_to_change():
    table = examples(np.random.default_rng(0).integers(0, 2, (100, 12)), [0, 1] * 50)
    with pytest.raises(NeedrateError, match=r"passed 100 candidates at 2 .*--min-support"):
        mine(table, range(12), settings(max_candidates=100))


def test_an_expert_weighs_the_rows_lost_without_its_inputs():
    levels = np.array([[a, b] for a in (0, 1) for b in (0, 1)] * 25)
    table = examples(levels, levels[:, 0])
    decisive, idle = (LearnedExpert(((at, frozenset([0])),), (1.0, 0.0), 50) for at in (0, 1))
    assert Network(table, [0, 1]).correct_rows() == 100
    assert [e.weight for e in weigh([decisive, idle], table, [0, 1])] == [50, WEIGHT_FLOOR]


def test_each_product_gets_experts_of_its_own():
    chosen = settings(rating="Rating", product="Laptop", satisfied=("Good",))
    model = train(laptops.ratings(1500, seed=0), chosen)
    assert all("Laptop" in e.when for e in model.document.experts)
    gamer = {"Use": "games", "Travel": "rarely", "Expertise": "expert", "Budget": "loose"}
    ranking = model.predict([gamer])[0]["predictions"]
    assert (ranking[0]["product"], ranking[0]["decision"]) == ("powerhouse", "recommend")
    assert model.digest == train(laptops.ratings(1500, seed=0), chosen).digest


def test_max_experts_keeps_the_heaviest():
    table = laptops.ratings(500, seed=0)
    everyone = train(table, settings(rating="Rating")).document.experts
    few = train(table, settings(rating="Rating", max_experts=5)).document.experts
    assert sorted(e.weight for e in few) == sorted(e.weight for e in everyone)[-5:]
