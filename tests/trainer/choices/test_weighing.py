"""The fit must maximise the likelihood of the very scores that a worker gives."""

from dataclasses import replace

import numpy as np
import pytest

from needrate.models import Model
from needrate.recommend.choosing import Request
from needrate.tables.table import Table
from needrate.trainer.choices import learning
from needrate.trainer.choices.choices_builder import choices_of
from needrate.trainer.choices.habits import Habits
from needrate.trainer.choices.questions import Questions, hold_back, wanted_in
from needrate.trainer.choices.rivals import Rivals
from needrate.trainer.choices.timeline import Timeline
from needrate.trainer.choices.weighing import Likelihood
from needrate.trainer.dataset.preparation import prepare
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.settings import Settings
from needrate.trainer.training import train
from support import grocer


@pytest.fixture(scope="module")
def parts():
    rows = list(grocer.rows(0, returns=False))[:1500]
    titles = [
        {"sku": sku, "title": f"{sku[:3]} n{sku[-1]}"} for sku in {row["sku"] for row in rows}
    ]
    tables = Tables(Table.from_dicts("orders", rows), Table.from_dicts("products", titles))
    roles = {"customer": "who", "product": "sku", "time": "when", "kind": "event"}
    settings = Settings(**roles, order="invoice", quantity="units", kind_means={"Looked": "view"})
    document, log = (
        train(tables, settings, choices=False).document,
        prepare(tables, settings, 16).log,
    )
    timeline = Timeline.of(log, document.ratings.satisfying())
    habits = Habits.of(timeline)
    learner = learning._Learner(document, timeline, habits, log.levels, np.ones(48, bool))
    counted = learner._counted(timeline, timeline.end, with_experts=False)
    asked, _, _ = hold_back(timeline, is_wanted := wanted_in(timeline))
    questions = Questions.of(timeline, asked, is_wanted)
    questions = replace(questions, times=np.full(len(questions), timeline.end + 60))
    rivals = Rivals.joined(list(learner._rivals(counted.evidence, questions)))
    nothing = np.zeros(len(rivals.products))
    likelihood = Likelihood(
        rivals, counted.evidence.traits[rivals.products], nothing, *[nothing > 0] * 2
    )
    usual = learner._usual(counted.evidence)
    weights = usual.refilled(usual.flat() + np.random.default_rng(0).random(len(usual.flat())) / 9)
    weights.gains[0] -= 4  # Far up its curve, asinh would hide a wrong slope.
    model = Model(document.model_copy(update={"choices": choices_of(counted, weights, habits)}))
    return likelihood, weights, rivals, questions, model


def test_the_loss_is_that_of_the_served_interest(parts):
    likelihood, weights, rivals, questions, model = parts
    levels = np.full((len(questions), len(model.document.attributes)), -1)
    interests = model._chooser.interests(
        levels, questions.pasts.columns, questions.times, [Request(True)] * len(levels)
    )
    for at, question in list(enumerate(likelihood.questions))[::9]:
        rows = rivals.questions == question
        odds = np.exp(interests.logs[question, rivals.products[rows]] + rivals.offsets[rows])
        is_drawn, is_wanted = rivals.is_drawn[rows], rivals.is_wanted[rows]
        shares = (odds / (odds[is_drawn].sum() + odds * ~is_drawn))[is_wanted]
        loss, _ = likelihood.loss(weights, np.arange(len(likelihood.questions)) == at)
        assert loss == pytest.approx(-np.log(shares).mean(), rel=0.01)


def test_the_slopes_are_those_of_the_loss(parts):
    likelihood, weights, *_ = parts
    counts, point = np.ones(len(likelihood.questions)), weights.flat()
    slopes = likelihood.loss(weights, counts)[1]
    for name in weights._fields:
        direction = weights.refilled(np.zeros(len(point)))
        getattr(direction, name)[:] = np.random.default_rng(1).normal(
            size=getattr(weights, name).shape
        )
        step = direction.flat() / 500
        up, down = (likelihood.loss(weights.refilled(point + s), counts)[0] for s in (step, -step))
        assert (up - down) / 2 == pytest.approx(slopes.flat() @ step, rel=0.03), name
