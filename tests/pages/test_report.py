import pytest
from bs4 import BeautifulSoup
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix

from needrate.pages.report import evaluation_report
from needrate.sandbox import laptops
from needrate.tables.table import Table
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.evaluation.findings import Findings
from needrate.trainer.evaluation.outcomes import Outcomes
from needrate.trainer.settings import Settings
from needrate.trainer.training import train
from support import books
from support.browsing import assert_fits, text

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def outcomes():
    columns = laptops.ratings(900, seed=0).columns
    renamed = {"games": MARKUP, "everyday": MARKUP, "Poor": MARKUP}
    table = Table("t", {k: [renamed.get(cell, cell) for cell in v] for k, v in columns.items()})
    settings = Settings(rating="Rating", product="Laptop", satisfied=("Good",))
    return Outcomes.on(train(table, settings, measure=False), Tables(table))


@pytest.fixture(scope="module")
def page(outcomes):
    page = evaluation_report(outcomes.model, Findings([], outcomes=outcomes), MARKUP, MARKUP)
    return BeautifulSoup(page, "html.parser")


def test_it_loads_nothing_and_shows_a_tables_text_as_text(page):
    assert not page.select("img, script, [src], [href]:not([href^='data:'])")
    assert all(MARKUP in page.select_one(part).text for part in ("h1", "#experts", "#products"))


def test_its_confusion_and_calibration_are_scikit_learns(page, outcomes):
    shown = [[int(c.text) for c in row.select("td")] for row in page.select("#confusion > tr")]
    expected = confusion_matrix(outcomes.ratings, outcomes.probabilities.argmax(axis=1))
    assert shown == [[*row, 0] for row in expected.tolist()]
    observed, predicted = calibration_curve(
        outcomes.ratings == 2, outcomes.probabilities[:, 2], n_bins=10
    )
    assert [band.predicted for band in outcomes.calibration()] == pytest.approx(predicted, abs=1e-4)
    assert [band.observed for band in outcomes.calibration()] == pytest.approx(observed, abs=1e-4)


def test_it_names_the_most_rated_products_by_title_and_a_note_is_no_warning():
    found = Findings.on(books.model(), Tables(books.table(books.EARLIER[:500])), None)
    page = BeautifulSoup(evaluation_report(books.model(), found, "m", "t"), "html.parser")
    titles = [cell.contents[0].strip() for cell in page.select("#products td.text")]
    assert len(titles) == 25 and set(titles) <= set(books.model().catalogue.titles)
    assert "history" in page.select_one("#notes").text and "history" not in str(
        page.select(".alarm")
    )


def test_abstaining_on_the_least_confident_rows_raises_accuracy(outcomes):
    curve = dict(outcomes.accuracy_by_abstention())
    assert curve[0] == outcomes.quality().accuracy < curve[0.5] < curve[0.9]


@pytest.mark.xdist_group("browsers")
def test_it_has_its_warnings_fits_the_screen_and_is_whole_in_print(outcomes, browser, tmp_path):
    found = Findings(["test.csv lacks Age"], outcomes=outcomes, notes=["a harmless note"])
    page = evaluation_report(outcomes.model, found, "model.json", "test.csv")
    (path := tmp_path / "report.html").write_text(page)
    browser.get(path.as_uri())
    assert "lacks Age" in text(browser, "#warnings") and "harmless" in text(browser, "#notes")
    assert_fits(browser, "report")
    path.write_text(page.replace("@media print", "@media all"))
    browser.refresh()
    if browser.execute_script("return innerWidth > 700"):
        assert_fits(browser, "printed")
    clipped = "(box) => box.scrollHeight > box.clientHeight + 1"
    assert not browser.execute_script(
        f"return [...document.querySelectorAll('.scroll')].some({clipped})"
    )
