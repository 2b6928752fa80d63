import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from needrate.recommend.objective import Objective
from needrate.recommend.retrieval import Ranking, highest


@given(st.integers(1, 700), st.integers(1, 200), st.integers(0, 1000))
def test_retrieving_and_ordering_both_take_the_highest_and_then_go_by_name(size, count, seed):
    random = np.random.default_rng(seed)
    ids, values = [f"p{n}" for n in random.permutation(size)], random.integers(0, 3, size) / 2
    objective, excluded = Objective(ids), random.integers(0, size, 2)
    wanted = sorted({*range(size)} - {*excluded}, key=lambda at: (-values[at], ids[at]))

    ((best, _),) = highest(objective, np.float32([values]), [Ranking(0, count, excluded)])
    assert best.tolist() == wanted[:count]
    assert best[objective.order(values[best], best)].tolist() == wanted[:count]


def test_a_product_that_is_not_listed_takes_its_place_by_name():
    objective, products = Objective(["c", "a"]), np.array([0, 1, -1])
    assert objective.order(np.full(3, 0.5), products, ["b"]).tolist() == [1, 2, 0]
