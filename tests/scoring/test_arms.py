"""Which list a customer gets in each arm of a rollout and of a holdout."""

import json
from collections import Counter

from needrate.events.placements import Placements
from needrate.scoring.batch import Deployed, RunningHoldout, RunningRollout
from needrate.scoring.pipeline import Pipeline
from needrate.scoring.remembered import Remembered
from support import grocer, paper
from support.scoring import as_messages

CUSTOMERS = [f"c{number}" for number in range(400)]


def answers(deployed, recall=None, **event):
    events = [{"customer_id": name, "activity": ["tea1"], "top": 3} | event for name in CUSTOMERS]
    messages = as_messages(events)
    list(Pipeline(recall=recall).run(messages, deployed))
    return [json.loads(message.output) for message in messages]


def lists_by(key, answers):
    found = {}
    for answer in answers:
        listed = tuple(each["product"] for each in answer["predictions"])
        assert found.setdefault(key(answer), listed) == listed
    return found


def version(number):
    return Deployed("shop", number, grocer.model(seed=number - 1))


def test_control_gets_the_candidates_bestsellers_under_the_same_filters():
    plain = answers(version(2), list="bestsellers", activity=[])[0]["predictions"]
    rollout = RunningRollout("r", "seed", 0.25, version(2), "bestsellers")
    found = answers(Deployed("shop", 1, version(1).model, rollout), exclude=[plain[0]["product"]])
    lists = lists_by(lambda each: (each["arm"], each["version"], each.get("baseline")), found)
    assert lists.keys() == {
        ("live", 1, None),
        ("control", 2, "bestsellers"),
        ("candidate", 2, None),
    }
    assert plain[0]["product"] not in lists["control", 2, "bestsellers"]
    assert all(name.startswith("tea") for name in lists["candidate", 2, None])
    assert not all(name.startswith("tea") for name in lists["control", 2, "bestsellers"])
    assert {each["list"] for each in found} == {"for_you"}


def test_the_candidate_gets_its_own_placements():
    live, tried = (Placements.parse(f"[home]\ntop = {n}", "test", n) for n in (1, 2))
    rollout = RunningRollout("r", "seed", 0.25, version(1), placements=tried)
    deployed = Deployed("shop", 1, version(1).model, rollout, live)
    found = answers(deployed, placement="home", top=None)
    sizes = {(each["arm"], each["rules_version"], len(each["predictions"])) for each in found}
    assert sizes == {("live", 1, 1), ("control", 1, 1), ("candidate", 2, 2)}


def test_a_holdout_keeps_its_customers_across_versions_and_out_of_rollouts():
    holdout = RunningHoldout("h", "its seed", 0.2, "trending")
    rollout = RunningRollout("r", "seed", 0.5, version(2))
    before = answers(Deployed("shop", 1, version(1).model, rollout, holdout=holdout))
    after = answers(Deployed("shop", 2, version(2).model, holdout=holdout))

    def groups(found):
        return [
            (each.get("holdout"), each["arm"] == "holdout", each.get("baseline")) for each in found
        ]

    sizes = Counter(groups(before))
    assert groups(before) == groups(after) and len(sizes) == 3
    assert 60 < sizes["h", True, "trending"] < 100 > sizes["h", False, None] > 60
    assert all((each["rollout"] is None) == (each["arm"] == "holdout") for each in before)


def test_a_degraded_answer_and_a_model_without_choices_are_in_no_holdout():
    holdout = RunningHoldout("h", "seed", 0.5, "bestsellers")
    deployed = Deployed("shop", 1, version(1).model, holdout=holdout)
    found = answers(deployed, recall=lambda _: {"c0": Remembered()})
    assert ["holdout" in each for each in found] == [True] + [False] * 399
    found = answers(Deployed("shop", 1, paper.model(), holdout=holdout), profile={})
    assert not any("holdout" in each or "list" in each for each in found)
