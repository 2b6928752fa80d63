import numpy as np
import pytest

from benchmarks.changing_shop import PRODUCTS, SETTINGS, Shop
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.evaluation.off_policy import count_invalid, off_policy, propensities_in
from needrate.trainer.evaluation.outcomes import Outcomes
from needrate.trainer.training import train
from support import books


def test_first_choices_that_were_never_shown_widen_the_interval():
    shop = Shop(3)
    model = train(shop.table(), SETTINGS.model_copy(update={"max_experts": 12}), measure=False)
    profiles = [visit["profile"] for visit in shop.visits(2000)]
    firsts = [answer["predictions"][0]["product"] for answer in model.predict(profiles, top=1)]
    always = firsts[0]
    shown = {"product": always, "propensity": "1"}
    table = books.table([one | shown | {"rating": shop.rating(one, always)} for one in profiles])
    found = off_policy(Outcomes.on(model, Tables(table)), propensities_in(table))
    assert found.unrated == pytest.approx(np.mean(np.array(firsts) != always), abs=1e-4)
    assert found.high - found.low > found.unrated > 1 / len(PRODUCTS)
    assert found.low < shop.worth(model) < found.high and "explore more" in str(found)


def test_a_history_has_only_what_was_rated_before_the_visit():
    rows = [
        books.LATER[0] | {"book": one["book"], "time": f"2031-03-0{day}", "shown_at": shown}
        for one, day, shown in zip(
            books.EARLIER,
            (2, 3, 5, 6),
            ("2031-03-01", "2031-03-01", "2031-03-04", ""),
            strict=False,
        )
    ]
    outcomes = Outcomes.on(books.model(), Tables(books.table(rows)))
    assert outcomes.cases.histories.counts.tolist() == [0, 0, 2, 3]


def test_propensities_that_are_no_probability_are_counted():
    cells = "0.5", "", "NULL", "0", "95", "likely"
    assert count_invalid(books.table([{"Propensity": one, "x": "1"} for one in cells])) == 3
