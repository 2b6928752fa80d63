import csv
import json
import re

import numpy as np
import pytest
from sklearn.metrics import root_mean_squared_error
from sklearn.metrics.pairwise import cosine_similarity

from support import books, catalogues, paper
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


def test_rows_under_test_are_no_part_of_their_own_history(folder):
    apart = output(folder, *EVALUATE, "--history", "earlier.csv")
    done = run(*EVALUATE, "--history", "earlier.csv", "--history", "later.csv", cwd=folder)
    assert done.stdout == apart
    assert f"also under test are left out of it: {len(LATER):,}" in done.stderr


def test_show_says_if_an_earlier_release_took_the_worst_ratings_for_satisfied(folder):
    document = json.loads((folder / "model.json").read_text())
    document["ratings"]["labels"].reverse()
    document["training"]["settings"]["scale"] = document["ratings"]["labels"]
    (folder / "grades.json").write_text(json.dumps(document))
    assert "--scale made 1 the best rating" in output(folder, "show", "grades.json")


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


def test_show_lists_the_products_whose_factors_point_the_same_way(folder):
    model = catalogues.model(with_history=True)
    model.save(folder / "drawn.json")
    rows = np.array(model.document.history.products)
    # A cosine in which each product's variance is one more direction, which is its own.
    cosines = cosine_similarity(np.hstack([rows[:, 1:4], np.diag(np.sqrt(rows[:, 4]))]))[0]
    ids = model.document.products.ids
    wanted = [(f"{cosines[at]:.2f}", ids[at]) for at in np.argsort(-cosines)[1:11]]
    shown = output(folder, "show", "drawn.json", "--similar", ids[0])
    assert re.findall(r"(?m)^ *(\d\.\d\d) +\d+ +(p\d+)", shown) == wanted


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
