import numpy as np
import pytest

from needrate.tables.table import Table
from needrate.trainer import training
from needrate.trainer.evaluation import holdout
from needrate.trainer.settings import Settings

pytestmark = pytest.mark.usefixtures("brief_search")

TIMED = Settings(rating="glad", time="day")


def timed(**columns):
    days = 1_700_000_000 + 600 * np.arange(len(columns["glad"]))
    return Table.from_columns("synthetic", (columns | {"day": days}).items())


@pytest.mark.parametrize("rows", [1000, 6000])
def test_no_held_back_rating_has_a_say_in_the_draft_that_is_tested(monkeypatch, rows):
    drafts, outcomes_on = [], holdout.outcomes_on

    def noting(model, *rest):
        drafts.append(model)
        return outcomes_on(model, *rest)

    monkeypatch.setattr(holdout, "outcomes_on", noting)
    random = np.random.default_rng(0)
    who, item = np.divmod(random.permutation(rows), 20)
    colour = np.array(list("abc"))[item % 3]
    glad = random.random(rows) < 0.05 + 0.5 * (who % 2) + 0.4 * (colour == "a")
    settings = TIMED.model_copy(update={"customer": "who", "product": "item"})
    models = [
        training.train(timed(who=who, item=item, colour=colour, glad=each), settings, choices=False)
        for each in (glad, glad ^ (np.arange(rows) >= 0.8 * rows))
    ]
    assert drafts[0].document.experts
    assert drafts[0].document.history
    assert drafts[0].to_json() == drafts[1].to_json()
    true, turned = (model.document.training.held_back.log_loss for model in models)
    assert true < 0.6 < 1 < turned


def test_what_only_the_latest_rows_show_is_learned_too():
    random = np.random.default_rng(0)
    is_new = np.arange(6000) >= 5000
    offer = np.where(is_new, "new", random.choice(["a", "b"], 6000))
    rated = timed(offer=offer, glad=random.random(6000) < np.where(is_new, 0.9, 0.3))
    measured, unmeasured = (training.train(rated, TIMED, measure=each) for each in (True, False))
    (answer,) = measured.predict([{"offer": "new"}])
    assert answer["predictions"][0]["satisfaction"] == pytest.approx(0.9, abs=0.05)
    assert measured.document.experts == unmeasured.document.experts


def test_each_held_back_row_is_scored_with_its_own_visit():
    random = np.random.default_rng(0)
    who, item = np.divmod(random.permutation(1000), 20)
    device = random.choice(["phone", "desk"], 1000)
    rated = timed(who=who, item=item, device=device, glad=device == "desk")
    settings = TIMED.model_copy(update={"customer": "who", "product": "item"})
    assert training.train(rated, settings, choices=False).document.training.held_back.accuracy == 1
