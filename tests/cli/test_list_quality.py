import json

import pytest
from bs4 import BeautifulSoup

from needrate.models.document import ListQuality
from needrate.registry.documents import Version
from needrate.registry.gate import losses, objections
from needrate.tables.writer import write_table
from support import grocer
from support.pipeline import run


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grocer")
    grocer.model(returns=True).save(folder / "model.json")
    rows = list(grocer.rows(1, returns=True))
    for name, some in ("earlier", rows[:5000]), ("later", rows[5000:6000]):
        write_table(folder / f"{name}.csv", list(rows[0]), some)
    return folder


def test_show_leads_with_the_lists(shop):
    lines = run("show", shop / "model.json").stdout.splitlines()
    assert lines[0].startswith("Choices among 48 products") and lines[1].startswith("NDCG@10 of")
    assert [line.split()[0] for line in lines[2:5]] == ["needrate", "bestsellers", "their"]


def test_evaluate_measures_lists_on_orders_and_a_past_improves_them(shop):
    evaluate = "evaluate", shop / "model.json", shop / "later.csv", "--json"
    alone = json.loads(run(*evaluate).stdout)["lists"]
    result = run(*evaluate, "--history", shop / "earlier.csv", "--report", shop / "report.html")
    lists = json.loads(result.stdout)["lists"]
    assert lists["lists"] == alone["lists"] > 100
    assert lists["ndcg"]["needrate"] > alone["ndcg"]["needrate"] + 0.05
    assert lists["ndcg"]["needrate"] > 2 * lists["ndcg"]["bestsellers"]
    assert 0 < lists["regret"] < 0.3
    page = BeautifulSoup((shop / "report.html").read_text(), "html.parser")
    assert "times as good" in page.select_one("#lists").text and not page.select("#confusion")


def version(ours, bestsellers=0.1, **changes):
    ndcg = {"needrate": ours, "bestsellers": bestsellers}
    lists = ListQuality(lists=500, ndcg=ndcg, errors={"bestsellers": 0.01})
    return Version.of(grocer.model(), 1).model_copy(update={"lists": lists} | changes)


@pytest.mark.parametrize(
    ("ours", "changes", "words"),
    [
        (0.07, {}, "worse than bestsellers"),
        (0.16, {}, "lead bestsellers by under half as much"),
        (0.3, {"log_rows": 1000}, "under half the live version's rows"),
        (0.3, {"log_rows": None, "lists": None}, "it has no choices"),
    ],
)
def test_the_gate_stops_worse_lists(ours, changes, words):
    (objection,) = objections(version(ours, **changes), version(0.3), None)
    assert words in objection


def test_the_gate_passes_lists_that_are_a_little_worse_and_a_shops_first_returns():
    assert not list(objections(version(0.18), version(0.3), None))
    with_returns, without = (Version.of(grocer.model(returns=some), 1) for some in (True, False))
    assert not list(objections(with_returns, without, None))


def test_the_gate_stops_an_export_that_lost_its_titles_returns_or_customers():
    new, live = grocer.model().document, grocer.model(returns=True).document
    assert not list(losses(live, new))
    titled = live.products.model_copy(update={"titles": live.products.ids})
    of_guests = new.choices.model_copy(update={"sales": {}})
    found = losses(
        new.model_copy(update={"choices": of_guests}), live.model_copy(update={"products": titled})
    )
    assert [text[:22] for text in found] == [
        "its products have no t",
        "it has too few returns",
        "customers come back to",
    ]
