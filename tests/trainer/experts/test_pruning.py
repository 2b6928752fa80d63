import numpy as np

from needrate.models.attributes import Category
from needrate.trainer.dataset.examples import Examples
from needrate.trainer.experts.learned import LearnedExpert
from needrate.trainer.experts.pruning import about_groups


def test_an_expert_about_one_busy_customer_is_dropped():
    job = Category(name="job", values=("nurse", "other"), shares=(0.5, 0.5))
    customers = np.array([0] * 95 + [1, 2, 3, 4, 5] + list(range(10, 110)))
    zeros = np.zeros(200, np.intp)
    examples = Examples(
        (job,), (customers >= 10).astype(np.intp)[:, None], zeros, 2, customers, zeros
    )
    nurses, others = (LearnedExpert(((0, frozenset([at])),), (0.5, 0.5), 100) for at in (0, 1))
    assert about_groups([nurses, others], examples) == [others]
