from concurrent.futures import ThreadPoolExecutor

import pytest

from needrate.models import Model, NeedrateError
from needrate.models.document import Document, Quality, Training
from needrate.registry.gate import Gated
from needrate.registry.rollouts import Rollouts
from needrate.rollout.verdict import Step
from support import paper


@pytest.fixture
def rollouts(registry):
    registry.publish(paper.model(0))
    registry.publish(paper.model(1), activate=False)
    return Rollouts(registry)


def live_and_state(registry):
    deployment = registry.deployment()
    return deployment.live.version, deployment.rollout.state


def test_a_rollout_goes_from_shadow_to_promotion_and_each_step_is_in_the_history(
    registry, rollouts
):
    shadow = rollouts.start(2, None, auto=True)
    split = rollouts.ramp(0.05)
    assert (shadow.judge, split.judge, split.auto) == ("brier", "satisfaction", True)
    assert shadow.id != split.id == rollouts.ramp(0.2).id
    assert rollouts.take(split.id, Step("paused", "uneven arms"))
    resumed = rollouts.resume()
    assert (resumed.seed, resumed.share) == (split.seed, 0.2)
    assert not rollouts.take(split.id, Step("withdrawn", "a stale verdict"))
    rollouts.stop("promoted")
    assert live_and_state(registry) == (2, "promoted")
    assert [(change.action, change.cause) for change in registry.history()[3:]] == [
        ("start", "an operator asked for a shadow"),
        ("abort", "a split takes over from the shadow"),
        ("start", "an operator asked for a share of 5%"),
        ("ramp", "an operator asked for a share of 20%"),
        ("pause", "uneven arms"),
        ("resume", "an operator asked"),
        ("promote", "an operator asked"),
        ("activate", "its rollout was promoted"),
    ]
    assert registry.rollback() == 1


@pytest.mark.parametrize(
    ("change", "live"),
    [
        (lambda registry: registry.rollback(), 1),
        (lambda registry: registry.activate(1), 1),
        (lambda registry: registry.activate(2), 2),
        (lambda registry: registry.publish(paper.model(2), force=True), 3),
    ],
)
def test_a_rollback_or_a_new_live_version_aborts_the_rollout(registry, rollouts, change, live):
    rollouts.start(2, 0.1)
    change(registry)
    assert live_and_state(registry) == (live, "aborted")
    assert [change.action for change in registry.history()].count("abort") == 1


def test_a_rollback_during_a_rollout_still_goes_back(registry, rollouts):
    registry.publish(paper.model(2))
    rollouts.start(2, 0.1)
    assert registry.rollback() == 1
    assert live_and_state(registry) == (1, "aborted")


def test_prune_spares_the_candidate(registry, rollouts):
    rollouts.start(2, 0.1)
    for variant in (2, 3):
        registry.publish(paper.model(variant), activate=False)
    assert registry.prune(keep=1) == [3]


def test_of_operators_who_act_at_once_exactly_one_succeeds(registry, rollouts):
    def attempt(action):
        try:
            return action()
        except NeedrateError:
            return None

    with ThreadPoolExecutor(8) as pool:
        assert sum(map(bool, pool.map(attempt, [lambda: rollouts.start(2, 0.1)] * 8))) == 1
        endings = [lambda: rollouts.stop("promoted"), lambda: rollouts.stop("aborted")] * 4
        assert sum(map(bool, pool.map(attempt, endings))) == 1
    assert live_and_state(registry) in [(2, "promoted"), (1, "aborted")]


def test_what_cannot_be_done_is_refused_and_changes_nothing(registry, rollouts):
    registry.publish(paper.model(satisfied=("Average", "Good")), activate=False)
    before = registry.history()
    for action, words in [
        (lambda: rollouts.start(1, 0.1), "is live already"),
        (lambda: rollouts.start(9, 0.1), "has no version 9"),
        (lambda: rollouts.start(3, 0.1), "satisfied ratings differ"),
        (lambda: rollouts.start(2, None, "satisfaction"), "nobody sees a shadow"),
        (lambda: rollouts.ramp(0.2), "no rollout under way"),
    ]:
        with pytest.raises(NeedrateError, match=words):
            action()
    assert registry.history() == before
    rollouts.start(2, 0.1)
    for action, words in [(lambda: rollouts.ramp(0.05), "lower"), (rollouts.resume, "not paused")]:
        with pytest.raises(NeedrateError, match=words):
            action()


def trained(variant, rows=1000, log_loss=0.9, **changes):
    figures = dict.fromkeys(("accuracy", "brier", "base_accuracy", "abstained"), 0.5)
    quality = Quality(rows=200, log_loss=log_loss, base_log_loss=1, **figures)
    model = paper.model(variant, training=Training(rows=rows, settings={}, held_back=quality))
    return Model(Document(**model.document.model_dump() | changes))


OTHER_SCALE = paper.document().ratings.model_copy(update={"labels": ("Bad", "Average", "Good")})
EXTRA = paper.ATTRIBUTES[0].model_copy(update={"name": "Shoe size"})


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (trained(1, ratings=OTHER_SCALE), 'ratings differ.*adds "Bad"; it lacks "Poor"'),
        (trained(1, attributes=(*paper.ATTRIBUTES, EXTRA)), 'columns differ.*adds "Shoe size"'),
        (trained(1, log_loss=1.06), "worse than the base rates"),
        (trained(1, rows=499), "under half the live version's rows"),
    ],
)
def test_the_gate_stores_an_unfit_version_without_making_it_live(registry, model, words):
    registry.publish(trained(0))
    with pytest.raises(Gated, match=words):
        registry.publish(model)
    assert (registry.find(None).version, len(registry.versions())) == (1, 2)
    assert registry.publish(model, force=True) == registry.find(None).version == 2
    assert "forced" in registry.history()[-1].cause


def test_the_gate_passes_a_first_version_and_a_borderline_one_but_not_during_a_rollout(registry):
    registry.publish(trained(0, log_loss=2))
    registry.publish(trained(1, rows=500, log_loss=1.04))
    Rollouts(registry).start(1, 0.1)
    assert registry.publish(trained(1)) == 2
    with pytest.raises(Gated, match="a rollout of version 1 is running"):
        registry.publish(trained(2))
    assert live_and_state(registry) == (2, "running")
