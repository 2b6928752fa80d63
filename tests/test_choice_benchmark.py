import json
from math import log2

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.linear_model import Ridge

from benchmarks.choice_peers import Choices, bestsellers, ease, next_product_rules
from benchmarks.choice_tasks import Task, funnel_tasks
from benchmarks.choices import main


def question(had="", wanted="", disliked="", **fields):
    """Each letter is a product."""
    activity = [{"product": product} for product in had]
    answers = {"wanted": list(wanted), "disliked": list(disliked)}
    return {"activity": activity, "repeats": False} | answers | fields


def log(*customers):
    rows = [(str(at), *row) for at, had in enumerate(customers) for row in enumerate(had)]
    return pd.DataFrame(rows, columns=["customer", "time", "product"])


def test_ndcg_its_error_and_regret_are_those_worked_by_hand():
    task = Task("", log(), [question(wanted="ab", disliked="c"), question(wanted="a")])
    ndcg = (1 / log2(3) + 1 / log2(5)) / (1 + 1 / log2(3))
    expected = {"NDCG@10": ndcg / 2, "error": ndcg / 2, "regret": 1 / 3}
    assert task.figures([list("cadb"), list("c")]) == pytest.approx(expected)


def test_a_peer_lists_only_what_the_question_allows():
    fields = {}, {"repeats": True}, {"products": ["c", "a"]}, {"exclude": ["b"]}
    choices = Choices(Task("", log("abc", "ab", "a"), [question("a", **f) for f in fields]))
    _, scores = next(bestsellers(choices))
    assert ["".join(listed) for listed in choices.lists(scores)] == ["bc", "abc", "c", "c"]


def test_ease_is_a_ridge_regression_of_each_product_on_the_others():
    choices = Choices(Task("", log("abc", "ab", "bc", "ab"), [question("a")]))
    ridge = Ridge(30, fit_intercept=False).fit([[1, 1], [1, 0], [0, 1], [1, 0]], [1, 1, 1, 1])
    assert dict(ease(choices))["λ 30"][0, :2] == pytest.approx([0, ridge.coef_[0]], abs=1e-6)


def test_a_rule_counts_what_follows_by_one_over_the_distance():
    choices = Choices(Task("", log("abc", "ab"), [question("ba")]))
    assert dict(next_product_rules(choices))["decay 0"][0] == pytest.approx([0, 0.8, 0.2])


def test_the_funnel_holds_back_every_kind_of_a_pair_together(tmp_path):
    pairs = log(*["abcdefgh"] * 20).drop(columns="time")
    rows = pd.concat([pairs.assign(kind="view"), pairs[::2].assign(kind="purchase")])
    rows.to_csv(tmp_path / "funnel.csv", index=False)
    purchases, everything = funnel_tasks(tmp_path / "funnel.csv")
    assert set(purchases.past["kind"]) == {"purchase"} < set(everything.past["kind"])
    assert purchases.questions
    for fewer, more in zip(purchases.questions, everything.questions, strict=True):
        assert fewer | {"activity": more["activity"]} == more
        assert fewer["activity"] == [e for e in more["activity"] if e["kind"] == "purchase"]
        seen = [entry["product"] for entry in more["activity"]]
        assert sorted(more["wanted"]) == np.setdiff1d(list("aceg"), seen).tolist()


def test_the_command_reports_a_peer_on_a_folder_of_tasks(tmp_path):
    (folder := tmp_path / "shop").mkdir()
    log("abc", "ab", "a").to_csv(folder / "past.csv", index=False)
    (folder / "questions.jsonl").write_text(f"{json.dumps(question('a', wanted='b'))}\n" * 2)
    output = CliRunner().invoke(main, [str(tmp_path), "--learner=bestsellers"]).output
    assert output.splitlines()[-1].split()[-2:] == ["1.0", "0.0"]
    refused = CliRunner().invoke(main, [str(tmp_path), "--task=shops"])
    assert "no task is named shops; choose from shop" in refused.output
