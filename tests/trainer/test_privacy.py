"""No value that fewer than five customers share reaches a model, or anything that is printed."""

import csv
import json

import numpy as np
import pytest
from click.testing import CliRunner

from needrate.cli import needrate
from needrate.trainer import RatingClassifier

pytestmark = pytest.mark.usefixtures("brief_search")

random = np.random.default_rng(0)
PEOPLE = [
    {
        "who": f"id-{n:03}q",
        "name": f"Given{n:02} Family{n:02}",
        "contact": f"person{n:02}@example.org",
        "phone": 5_550_100_000 + n,
        "salary": int(random.integers(20_000, 90_000)) * 10 + 7,
        "town": "Lyon" if n < 30 else "Graz" if n < 56 else "Tinyville",
        "hobbies": ["chess", "golf"][n % 2] + f"|rare{n // 4:02}x",
        "weight": f"{60 + n}.25 kg",
        "age": f"secret{n}" if n == 7 else 20 + n,
    }
    for n in range(60)
]
SECRETS = [
    *(
        str(row[name])
        for row in PEOPLE
        for name in ("who", "name", "contact", "phone", "salary", "weight")
    ),
    *(f"rare{n:02}x" for n in range(15)),
    *["Tinyville", "secret7"],
]


QUICKLY = "--method=paper", "--max-conditions=1"


def ratings(item=lambda person, turn: (7 * person + turn) % 60, columns=PEOPLE[0]):
    return [
        {name: row[name] for name in columns}
        | {"item": f"p{item(n, turn)}", "stars": 1 + 3 * (row["salary"] > 550_000) + (turn + n) % 2}
        for n, row in enumerate(PEOPLE)
        for turn in range(8)
    ]


def written(path, rows):
    with path.open("w", newline="") as file:
        table = csv.DictWriter(file, rows[0])
        table.writeheader()
        table.writerows(rows)
    return path


def everything_shown(folder, rows, *options, tables=()):
    table, model, report = written(folder / "r.csv", rows), folder / "m.json", folder / "r.html"
    train = ["train", table, "--rating=stars", "--product=item", "--max-experts=1", "-o", model]
    text = ""
    for command in (
        [*train, *options, *tables],
        ["show", model],
        ["schema", model],
        ["evaluate", model, table, "--report", report, *tables],
    ):
        done = CliRunner().invoke(needrate, list(map(str, command)), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        text += done.output
    return text + model.read_text() + report.read_text(), json.loads(model.read_text())


def leaked(text):
    return [secret for secret in SECRETS if secret.casefold() in text.casefold()]


@pytest.mark.parametrize("method", [["--method=fitted"], QUICKLY], ids=["fitted", "paper"])
@pytest.mark.parametrize("customer", [["--customer=who"], []], ids=["named", "unnamed"])
def test_rare_values_in_the_ratings_go_and_shared_ones_stay(tmp_path, method, customer):
    options = [*method, "--tags=hobbies", *customer]
    text, model = everything_shown(tmp_path, ratings(), *options)
    assert leaked(text) == []
    kept = {one.get("name") or one["tag"]: one for one in model["attributes"]}
    assert kept["town"]["values"] == ["Graz", "Lyon"]
    assert kept.keys() >= {"salary", "chess", "golf"}


def test_nor_do_they_come_from_the_customer_table(tmp_path):
    rows = ratings(columns=["who"])
    rows[0]["who"] = rows[0]["who"].upper()
    rows[1]["stars"] = PEOPLE[0]["contact"]
    people = [row | {"salary": f"{row['salary']:,}.00"} for row in PEOPLE[:-1]]
    tables = ["--customer-table", written(tmp_path / "c.csv", people)]
    options = ["--customer=who", "--tags=hobbies", "--scale=1,2,3,4,5"]
    text, model = everything_shown(tmp_path, rows, *options, tables=tables)
    assert leaked(text + text.replace(",", "")) == []
    assert any("salary" in expert["when"] for expert in model["experts"])


@pytest.mark.parametrize(
    "item", [lambda n, turn: 8 * n + turn, lambda n, turn: n], ids=["once", "often"]
)
@pytest.mark.parametrize(
    "options",
    [["--customer=who"], [], ["--customer=who", "--ignore=name", "--ignore=contact"]],
    ids=str,
)
def test_a_product_that_one_customer_rated_does_not_take_their_values(tmp_path, item, options):
    text, _ = everything_shown(tmp_path, ratings(item), *QUICKLY, *options)
    assert leaked(text) == []


@pytest.mark.parametrize(
    ("header", "column"),
    [("Reviewer Name", "who"), ("Kunde", "name"), ("x", "contact"), ("x", "who")],
)
def test_one_persons_rows_count_once_without_a_customer_column(header, column):
    rows = ratings(columns=[column, "salary", "town"])
    stars = [row.pop("stars") for row in rows]
    rows = [{header if name == column else name: row[name] for name in row} for row in rows]
    classifier = RatingClassifier("paper", product="item", measure=False).fit(rows, stars)
    assert leaked(classifier.model_.to_json().decode()) == []


def test_a_guests_rows_count_once(tmp_path):
    rows = [row | {"who": "" if at < 80 else row["who"]} for at, row in enumerate(ratings())]
    assert leaked(everything_shown(tmp_path, rows, "--customer=who", *QUICKLY)[0]) == []


def test_a_column_that_the_products_have_too_keeps_only_their_values(tmp_path):
    products = [{"item": f"p{n}", "contact": f"seller{n % 20}@example.org"} for n in range(60)]
    tables = ["--product-table", written(tmp_path / "p.csv", products)]
    rows = ratings(columns=["who", "contact"])
    rows[80:] = [row | {"contact": ""} for row in rows[80:]]
    text, _ = everything_shown(tmp_path, rows, "--customer=who", *QUICKLY, tables=tables)
    assert leaked(text) == [] and "seller3@example.org" in text


def test_every_range_of_a_number_holds_five_customers(tmp_path):
    _, model = everything_shown(
        tmp_path, ratings(columns=["who", "salary"]), "--customer=who", *QUICKLY, "--bins=40"
    )
    (salary,) = (one for one in model["attributes"] if one["name"] == "salary")
    ranges = np.searchsorted(salary["cuts"], [row["salary"] for row in PEOPLE])
    assert np.bincount(ranges, minlength=len(salary["shares"])).min() >= 5
