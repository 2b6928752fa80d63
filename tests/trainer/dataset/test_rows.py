"""Which rows are learned from and held back: the scale, times and copies."""

import numpy as np
import pytest

from needrate.models import NeedrateError
from needrate.tables.table import Table
from needrate.tables.times import times_of
from needrate.trainer.dataset.preparation import prepare
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.settings import Settings
from needrate.trainer.training import train


def prepared(columns, **settings):
    table = Table.from_columns("t", columns.items())
    return prepare(Tables(table), Settings(rating="y", **settings), bins=8)


def rated(labels, **settings):
    return prepared({"x": list("ab") * len(labels) * 5, "y": labels * 10}, **settings)


def test_a_stated_scale_gives_the_order_and_leaves_other_rows_out():
    result = rated(["good", "Poor", "Average", "meh", ""], scale=["Poor", "Average", "Good"])
    assert (result.scale.labels, result.scale.satisfied) == (("Poor", "Average", "Good"), ("Good",))
    assert result.examples.ratings[:3].tolist() == [2, 0, 1]
    assert 'rows off the scale, such as "meh", are left out: 10' in result.notes


@pytest.mark.parametrize(
    ("scale", "message"), [("1", "list 2 to"), ("11", "list 2"), ("78", "fewer")]
)
def test_a_scale_that_cannot_be_meant_is_refused(scale, message):
    with pytest.raises(NeedrateError, match=message):
        rated([1, 2], scale=list(scale))


@pytest.mark.parametrize(
    ("scale", "satisfied"),
    [
        ("5,4,3,2,1", "2,1"),
        ("6,5,4,3,2,1", "3,2,1"),
        ("1,0", "0"),
        ("1,5,10", "10"),
        ("10,5,1", "5,1"),
        ("1,5,2,4,3", "4,3"),
        ("yes,no", "no"),
        ("no,maybe,yes,gladly", "yes,gladly"),
    ],
)
def test_the_better_half_of_a_stated_scale_is_satisfied(scale, satisfied):
    labels = scale.split(",")
    assert ",".join(rated(labels, scale=labels).scale.satisfied) == satisfied


@pytest.mark.parametrize(
    ("real", "placeholders"),
    [
        ("1,2,3,4,5", ["0", "-1", "9", "99", "999", "-99", "100", "0 99", "-1 0", "98 99 999"]),
        ("1,2,3,4,5", ["-2 -1", "-999 999", "unrated", "about2"]),
        ("1,2,3", ["-9 9"]),
        ("0,1", ["9", "99"]),
        ("0,1,2", ["-1", "99"]),
        ("-2,-1,0,1,2", ["99", "-99"]),
        ("3,4,5,6,7,8", ["0"]),
        ("1,1.5,2,2.5,3,3.5,4,4.5,5", ["0", "99"]),
        ("0,1,2,3,4,5,6,7,8,9,10", ["-1", "99"]),
        ("1,2,3,4,5,6,7,8,9,10", ["0 0 0 0 0 0"]),
        ("0,20,50,80,100", ["999", "-1"]),
        ("bad,good", ["N/A", "99"]),
    ],
)
def test_a_placeholder_for_unrated_stops_training_until_the_scale_is_given(real, placeholders):
    scale = real.split(",")
    for odd in map(str.split, placeholders):
        with pytest.raises(NeedrateError, match=f'"{odd[0]}".* give --scale {real}[.,] '):
            rated(scale + odd, satisfied=scale[-1:])
        assert len(rated(scale + odd, scale=scale).examples) == 10 * len(scale)


@pytest.mark.parametrize(
    "labels",
    [
        *map(list, [range(2), range(3), range(5), range(11), range(3, 9), range(1, 10)]),
        *[[-1, 1], [-1, 0, 1], [-2, -1, 0, 1], [-10, -3, 0, 4, 10], [1, 5, 10], [1, 2, 4, 8, 16]],
        *[[half / 2 for half in range(first, 11)] for first in (0, 1, 2)],
        *[[0, 25, 50, 75, 100], [0, 55, 60, 70, 85, 99, 100], [10, 20, 70, 99], [0, 5, 10, 100]],
        ["None", "Mild", "Severe"],
    ],
    ids=str,
)
def test_a_real_scale_needs_no_option(labels):
    assert len(rated(labels).scale.labels) == len(labels)


def test_a_digit_of_another_script_is_that_digit():
    assert rated(["1", "1", "2", "2", "\uff12", "\u0661"]).scale.labels == ("1", "2")


@pytest.mark.parametrize(
    "cells",
    [
        ["1742032800", "1742032800000", "1742032800000000000", "45731.416666666667"],
        ["2025-03-15T10:00:00Z", "2025-03-15 11:00:00+01:00", "2025-03-15 10:00"],
        ["15/03/2025 10:00", "15.03.2025 10:00", "15 Mar 2025 10:00", "March 15, 2025 10:00 AM"],
        ["3/15/2025 10:00", "2025/03/15 10:00"],
    ],
)
def test_a_time_is_the_same_in_any_spelling(cells):
    times = times_of(Table("t", {"at": [*cells, "", "NULL"]}), "at")
    assert times.tolist() == pytest.approx([1742032800] * len(cells) + [-np.inf] * 2, abs=0.01)


@pytest.mark.parametrize(
    ("cells", "message"),
    [(["01/02/2025", "03/02/2025"], "day or the month first"), (["soon"], '"soon" is not a time')],
)
def test_an_unclear_time_is_refused(cells, message):
    with pytest.raises(NeedrateError, match=message):
        times_of(Table("t", {"at": cells}), "at")


def test_the_latest_rating_stands_and_the_latest_rows_are_held_back():
    columns = {"who": "aabbcd", "item": "ppqprq", "y": "512345", "at": [9, 1, 2, 3, 4, 5]}
    result = prepared(columns, customer="who", product="item", time="at")
    assert "ratings that the customer later replaced are left out: 1" in result.notes
    earlier, latest = result.examples.latest(5)
    assert (earlier.times.tolist(), latest.times.tolist()) == ([2, 3, 4, 5], [9])
    assert result.scale.labels[latest.ratings[0]] == "5"


def test_copies_of_coin_flips_are_not_predicted():
    random = np.random.default_rng(0)
    columns = {name: random.permutation(1000)[:100].tolist() * 3 for name in ("a", "b")}
    table = Table.from_columns(
        "t", (columns | {"y": random.integers(2, size=100).tolist() * 3}).items()
    )
    training = train(table, Settings(rating="y")).document.training
    assert any(
        note.startswith("rows that are copies of another: 200") for note in training.notes
    ), training.notes
    assert not any(note.startswith('warning: "') for note in training.notes)
    assert training.held_back.log_loss > 0.6


def test_rows_that_are_equal_by_chance_are_split_like_any_others():
    assert len(set(rated([1, 2, 3]).examples.customers)) == 30
