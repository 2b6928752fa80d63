import pytest

from needrate.rollout.counts import Counts
from needrate.rollout.statistics import Interval
from needrate.rollout.verdict import Verdict, decide, next_step


@pytest.mark.parametrize(
    ("share", "outcome", "low", "raters", "time_used", "step"),
    [
        (None, "better", -0.2, 199, 0, None),
        (None, "better", -0.2, 200, 0, ("ramp", 0.1)),
        (None, "worse", 0.01, 200, 0, ("ramp", 0.1)),
        (None, "worse", 0.06, 100, 0, ("withdrawn", 0)),
        (None, "waiting", -1, 0, 0.1, ("ramp", 0.1)),
        (0.1, "undecided", -1, 200, 0, ("ramp", 0.25)),
        (0.25, "undecided", -1, 999, 0.29, None),
        (0.3, "undecided", -1, 1000, 0, ("ramp", 0.5)),
        (0.5, "undecided", -1, 9000, 0.99, None),
        (0.5, "undecided", -1, 9000, 1, ("withdrawn", 0)),
        (0.1, "better", 0.01, 100, 0, ("promoted", 0)),
        (0.1, "worse", -1, 100, 0, ("withdrawn", 0)),
        (0.1, "broken", -1, 100, 0, ("paused", 0)),
    ],
)
def test_each_stage_leads_to_the_next(share, outcome, low, raters, time_used, step):
    verdict = Verdict(outcome, "", Interval(low + 0.1, low, low + 0.2))
    counts = Counts({"control:raters": raters, "shadow:customers": 1, "candidate:customers": 1})
    got = next_step(verdict, counts, share, time_used)
    assert (got and (got.action, got.share)) == step


@pytest.mark.parametrize(
    ("share", "counts", "action"),
    [
        (None, {}, None),
        (None, {"control:customers": 500, "control:raters": 300}, None),
        (None, {"control:customers": 500, "shadow:customers": 450}, None),
        (None, {"shadow:customers": 9, "control:events": 500, "shadow:events": 450}, None),
        (None, {"shadow:customers": 9, "control:events": 500, "shadow:events": 495}, "ramp"),
        (None, {"shadow:customers": 9, "refusals": 1}, "withdrawn"),
        (0.1, {"control:customers": 5}, None),
        (0.1, {"candidate:customers": 5, "candidate:tried": 14, "candidate:failed": 9}, None),
        (
            0.1,
            {"candidate:customers": 5, "candidate:tried": 99, "candidate:failed": 10},
            "withdrawn",
        ),
    ],
)
def test_a_stage_moves_on_only_once_the_candidate_has_answered(share, counts, action):
    verdict = decide(counts := Counts(counts), "brier", in_shadow=share is None)
    step = next_step(verdict, counts, share, time_used=0.5)
    assert (step and step.action) == action
