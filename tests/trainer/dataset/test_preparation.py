import numpy as np
import pytest

from needrate.models import Model, NeedrateError
from needrate.tables.table import Table
from needrate.trainer.dataset.preparation import prepare
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.settings import Settings
from needrate.trainer.training import train

ROWS = range(120)


def prepared(rating=lambda n: n % 2, settings=None, **columns):
    makers = {"base": lambda n: "abc"[n % 3], **columns, "y": rating}
    table = Table.from_columns("t", [(name, map(make, ROWS)) for name, make in makers.items()])
    return prepare(Tables(table), Settings(rating="y", **(settings or {})), bins=8)


@pytest.mark.parametrize(
    ("cell", "kind", "note"),
    [
        (lambda n: "", None, "it is empty"),
        (lambda n: "same", None, "only one value"),
        (lambda n: n + 1000, None, "looks like row numbers"),
        (lambda n: f"u{n * 7919:x}", None, "looks like ids"),
        (lambda n: f"it came after {n} days or so", None, "looks like free text"),
        (lambda n: f"2024-03-{n % 28 + 1:02}T10:00:00Z", None, "holds dates"),
        (lambda n: f"{n % 28 + 1}/3/2024", None, "holds dates"),
        (lambda n: f"{n * 1.5} kg", None, "remove the units"),
        (lambda n: f"{n % 24}%", "category", "remove the units"),
        (lambda n: f"${n % 24}", "number", "numbers"),
        (lambda n: 1_700_000_000 + n * 977, None, "Unix times"),
        (lambda n: 877_399_864 + n * 977, None, "Unix times"),
        (lambda n: n % 11 / 2 if n % 10 else "NA", "number", 'counting text such as "NA"'),
        (lambda n: ["2", "4", "more"][n % 3], "category", "numbers among them"),
        (lambda n: ["None", "NA", "?", ""][n // 2 % 4], "category", "3 values; unknown in 30"),
        (lambda n: ["Red", " RED", "blue"][n % 3], "category", "2 values"),
    ],
)
def test_each_kind_of_column_gets_its_treatment_and_a_note(cell, kind, note):
    result = prepared(x=cell)
    assert {a.name: a.kind for a in result.examples.attributes}.get("x") == kind
    assert note in next(line for line in result.notes if line.startswith('"x"'))


def test_a_spreadsheets_day_numbers_are_dates_only_under_such_a_name():
    result = prepared(order_date=lambda n: 45_300 + n % 20, income=lambda n: 45_300 + n % 20)
    assert [attribute.name for attribute in result.examples.attributes] == ["base", "income"]


def test_a_column_that_leaks_the_rating_is_warned_of():
    warnings = [n for n in prepared(x=lambda n: n % 2 * 10).notes if n.startswith("warning")]
    assert len(warnings) == 1
    assert '"x" alone predicts the rating almost perfectly' in warnings[0]


def test_unrated_rows_are_left_out_and_a_rare_rating_is_kept():
    result = prepared(
        rating=lambda n: "" if n < 5 else "?" if n < 8 else 1 if n == 8 else 4 + n % 2
    )
    assert (len(result.examples), result.scale.labels) == (112, ("1", "4", "5"))
    assert "rows with no rating are left out: 8" in result.notes
    assert 'the rating "1" is kept, but is in only 1 of the rows' in result.notes


@pytest.mark.parametrize("spelling", ["02", "002", "2E+00", "2.0", "+2", "2,0", "\uff12", "\u0662"])
@pytest.mark.parametrize("scale", [(), ("1", "2", "3")])
def test_other_spellings_of_a_digit_are_that_rating(spelling, scale):
    result = prepared(lambda n: spelling if n == 1 else 1 + n % 3, {"scale": scale})
    assert result.scale.labels == ("1", "2", "3")
    assert result.examples.ratings.tolist() == [n % 3 for n in ROWS]


def test_a_scale_that_is_padded_throughout_keeps_its_spelling():
    assert prepared(lambda n: f"{8 + n % 3:02}").scale.labels == ("08", "09", "10")


@pytest.mark.parametrize(
    ("labels", "satisfied"),
    [("12345", ("4", "5")), (["no", "Yes"], ("Yes",)), ("01", ("1",)), (["bad", "fine"], ())],
)
def test_satisfied_ratings_default_to_the_upper_half_or_yes(labels, satisfied):
    assert prepared(rating=lambda n: labels[n % len(labels)]).scale.satisfied == satisfied


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rating": lambda n: 5}, "holds one rating"),
        ({"rating": lambda n: n / 7}, "120 different values"),
        ({"base": lambda n: "same"}, "no column to learn from"),
        ({"settings": {"satisfied": ["2"]}}, 'no rating "2"'),
        ({"settings": {"ignore": ["y"]}}, "both --rating and --ignore"),
        ({"settings": {"ask": ["x"]}, "x": lambda n: 1}, "learns nothing"),
    ],
)
def test_a_table_that_cannot_teach_is_refused_with_the_cause(options, message):
    with pytest.raises(NeedrateError, match=message):
        prepared(**options)


@pytest.mark.usefixtures("brief_search")
def test_names_and_values_may_hold_any_characters():
    name, values = 'a = "b" and\n<c> {😀}', ["x\ty, z", "=1+1"]
    columns = [(name, [values[n % 2] for n in ROWS]), ("y", [n % 2 for n in ROWS])]
    model = train(Table.from_columns("t", columns), Settings(rating="y"), measure=False)
    answers = Model.from_json(model.to_json(), "t").predict([{name: value} for value in values])
    assert [answer["predictions"][0]["rating"] for answer in answers] == ["0", "1"]


@pytest.mark.parametrize("method", ["fitted", "paper"])
@pytest.mark.parametrize("rows", [2, 3, 11])
def test_a_tiny_table_with_a_rating_of_one_row_trains(method, rows):
    columns = {"x": ["ab"[n % 2] for n in range(rows)], "y": ["1"] + ["5"] * (rows - 1)}
    model = train(Table("t", columns), Settings(rating="y", method=method))
    assert sum(model.predict([{"x": "a"}])[0]["predictions"][0]["probabilities"].values()) == (
        pytest.approx(1, abs=1e-3)
    )


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("x", ["0", "1", "true", "FALSE"], ("false", "true")),
        ("x", ["t", "f", "\\N"], ("f", "t")),
        ("x", ["T", "Y", "N"], ("N", "T", "Y")),
        ("x", ["aB3x", "Ab3X", "NULL"], ("Ab3X", "aB3x")),
        ("x", ["iPhone", "iPhone", "iphone", "Pixel"], ("iPhone", "Pixel")),
        ("x", ["02134", "10001", "2134"], ("02134", "2134", "10001")),
        ("x", ["12345678901234567891", "12345678901234567892"], None),
        ("zip_code", ["10001", "10002", "94043"], None),
        ("plan_code", ["1.1", "1.10", "AB", "ab"], None),
    ],
)
def test_flags_are_merged_and_codes_are_kept_apart(name, cells, values):
    examples = prepared(**{name: lambda n: cells[n % len(cells)]}).examples
    attribute = examples.attributes[1]
    assert attribute.values == (values or tuple(cells))
    assert np.bincount(examples.levels[:, 1] + 1)[1:].all()


@pytest.mark.parametrize(
    ("cells", "suggested"),
    [
        (["a|b", "b|c", "a", "c|a"], True),
        (["red, blue", "blue, green", "red", "green, red"], True),
        (["['a', 'b']", "['b', 'c']", "['a']"], True),
        (["Lyon, France", "Graz, Austria", "Bern"], False),
        (["n/a", "yes", "no"], False),
    ],
)
def test_tags_are_suggested_for_a_column_that_looks_like_them(cells, suggested):
    notes = prepared(x=lambda n: cells[n % len(cells)]).notes
    assert any("--tags x" in note for note in notes) == suggested
