import pytest

from needrate.rollout.counts import Counts
from needrate.rollout.stages import next_step
from needrate.rollout.statistics import Interval
from needrate.rollout.verdict import Verdict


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
    got = next_step(verdict, Counts({"control:raters": raters}), share, time_used)
    assert (got and (got.action, got.share)) == step
