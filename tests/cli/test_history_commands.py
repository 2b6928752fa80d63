import csv
import json
import re

import pytest
from sklearn.metrics import root_mean_squared_error

from support import books, paper
from support.books import EARLIER, LATER
from support.pipeline import run

EVALUATE = ("evaluate", "model.json", "later.csv", "--customer-table", "customers.csv")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("books")
    books.model().save(folder / "model.json")
    paper.model().save(folder / "paper.json")
    people = books.TABLES["customers"].to_dicts()
    for name, rows in {"earlier": EARLIER, "later": LATER, "customers": people}.items():
        with (folder / f"{name}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
    return folder


def output(folder, *arguments):
    done = run(*arguments, cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_evaluate_gives_the_same_personal_figures_as_text_json_and_a_report(folder):
    returning, rated = books.histories(EARLIER), {row["book"] for row in EARLIER}
    rows = [row for row in LATER if row["customer"] in returning and row["book"] in rated]
    expected = [one["expected"] for one in books.predictions(books.model(), EARLIER, rows)]
    rmse = root_mean_squared_error([float(row["stars"]) for row in rows], expected)

    written = json.loads(output(folder, *EVALUATE, "--history", "earlier.csv", "--json"))
    group = written["groups"]["returning customers"]
    assert list(group) == ["needrate", "product mean", "popularity"]
    assert group["needrate"]["rmse"] == pytest.approx(rmse, abs=2e-4)
    assert group["needrate"]["auc"] > group["product mean"]["auc"]

    text = output(folder, *EVALUATE, "--history", "earlier.csv", "--report", "report.html")
    table = (
        (folder / "report.html").read_text().partition('id="groups"')[2].partition("</table>")[0]
    )
    for shown in text, table:
        assert "returning customers" in shown.lower()
        assert f"{group['needrate']['rmse']:.3f}" in shown


def test_show_lists_neighbours_that_mostly_share_a_genre(folder):
    genres = {row["book"]: row["genres"] for row in books.TABLES["products"].to_dicts()}
    book = next(name for name, own in genres.items() if own == "Space")
    lines = re.findall(
        r"(?m)^ *(-?\d\.\d\d) +\d+ +(b\d+)", output(folder, "show", "model.json", "--similar", book)
    )
    similarities, found = [float(one) for one, _ in lines], [name for _, name in lines]
    assert similarities == sorted(similarities, reverse=True)
    assert book not in found
    assert sum("Space" in genres[name] for name in found) > len(found) / 2


@pytest.mark.parametrize(
    ("model", "product", "message"),
    [
        ("model.json", "The Last Alibbi", 'did you mean "The Last Alibi"'),
        ("paper.json", "b1", "this model has no history"),
    ],
)
def test_show_says_why_it_has_no_neighbours(folder, model, product, message):
    done = run("show", model, "--similar", product, cwd=folder)
    assert done.returncode != 0
    assert message in done.stderr
