"""The owner's page."""

import time
from urllib.parse import urlencode

import pytest
from bs4 import BeautifulSoup
from selenium.webdriver.support.select import Select

from needrate.events.placements import Placements
from needrate.models import Model
from needrate.pages.preview import Preview
from needrate.pages.served import Served
from needrate.registry.rollouts import Rollouts
from needrate.rollout.counts import UNIT
from needrate.sandbox import coffee_shop
from needrate.store.customers import CustomerStore
from needrate.store.facts import Fact
from needrate.store.products import ProductStore
from needrate.trainer.settings import Settings
from needrate.trainer.training import train
from support import arms, books, grocer
from support.arms import arm
from support.browsing import assert_fits, predict, shows, text
from support.heartbeats import beat
from support.pipeline import TOKEN, address, fetch, says, wait_for
from support.store import post

pytestmark = pytest.mark.xdist_group("browsers")

RULES = """
[basket]
list = "together"
top = 4
rules.pin = [{ product = "honey", at = 2 }]
rules.boost = [{ where = { sku = "biscotti" }, by = 1e6 }]
"""


@pytest.fixture(scope="module")
def coffee():
    roles = Settings(
        product="sku", customer="customer", order="order", quantity="quantity", time="date"
    )
    return train(coffee_shop.orders(1500, seed=0), roles, measure=False)


def start(pipeline):
    return pipeline.start("--currency=£", command="dashboard", wait_for="The dashboard is at")


def sell(registry):
    """Twelve days, with 1,000 lists a day."""
    for ago in range(12):
        day = int(time.time()) // 86_400 - ago
        figures = {"::orders": 200, "::orders_through_lists": 50, "::revenue": 9000 * UNIT}
        for place, lists, sold in ("for_you:live", 700, 1000 + 90 * ago), ("basket:live", 300, 500):
            counts = {"lists": lists, "clicked_lists": lists // 10, "clicks": lists // 8 + ago % 4}
            counts |= {"orders": lists // 20, "revenue": sold * UNIT}
            figures |= {f"{place}:{name}": count for name, count in counts.items()}
        registry.client.hset(registry.keys.earnings(day), mapping=figures)
        registry.client.hset(registry.keys.shown(day), mapping={"tamper": 400, "honey": 5})


def test_the_page_answers_the_owners_three_questions(own, browser, coffee):
    registry, rollouts = own.registry, Rollouts(own.registry)
    registry.publish(coffee)
    beat(registry, "worker"), beat(registry, "monitor")
    browser.get(address(start(own)).replace("//", f"//anyone:{TOKEN}@"))
    assert "Nobody knows yet" in text(browser, "#earns") and "No list" in text(browser, "#taken")
    assert_fits(browser, "new-shop")

    sell(registry), rollouts.start(1, 0.5, "clicks", baseline="bestsellers")
    shows(
        browser,
        "#taken",
        "10% of lists led to a click or a purchase. 25% of orders had a product from a list",
    )
    shows(browser, "#recommended", "Tamper most of all. It was in 40% of lists")
    assert f"2 of your {len(coffee.catalogue)} products" in text(browser, "#recommended")
    assert "£23,940.00" in text(browser, "#taken") and "not a gain" in text(browser, "#taken")
    wait_for(lambda: len(browser.find_elements("css selector", "#days canvas")) == 3)
    assert "So far 0 of the test" in text(browser, "#earns")
    control = arm(converted=1500, clickers=2000, returners=60)
    for state, tone, words, candidate in (
        ("undecided", "open", "That may be chance", arm(converted=1530, clickers=2040)),
        ("winning", "good", "earns 20% more a customer", arm(converted=1800, clickers=2600)),
        ("losing", "bad", "earns 29% less a customer", arm(10_000, 1500, 21.3, clickers=3000)),
    ):
        arms.store(registry, registry.keys.rollout, control, candidate | {"returners": 66})
        shows(browser, f".finding.{tone}", words)
        assert "than the bestseller list" in text(browser, ".finding h3")
        assert ("All is well" in text(browser, "#health")) == (state != "losing")
        assert_fits(browser, state)

    rollouts.stop("aborted"), rollouts.hold_out(0.05, "trending")
    arms.store(registry, registry.keys.holdout, control, arm(converted=1900))
    shows(browser, ".finding h3", "needrate earns 27% more a customer")
    assert "The test has ended" in text(browser, "#earns")
    assert_fits(browser, "holdout")
    browser.find_element("link text", "Details for operators").click()
    shows(browser, "#past", "it earns less")
    assert_fits(browser, "details")


def test_a_preview_finds_products_by_title_and_marks_what_the_shop_did(own, browser, coffee):
    registry = own.registry
    registry.publish(coffee)
    registry.placements.store(Placements.parse(RULES, "test"))
    ProductStore(registry).add({"tamper": [Fact(1, 0, "attribute", "available", False)]})
    browser.get(address(start(own)).replace("//", f"//anyone:{TOKEN}@"))
    Select(browser.find_element("name", "list")).select_by_visible_text("The placement basket")
    predict(browser, anchor="Star Wars")
    shows(browser, "#answer", "No product has “Star Wars”")
    predict(browser, anchor="espresso")
    shows(browser, "#answer", "Several products fit")
    wait_for(lambda: len(browser.find_elements("css selector", "#titles option")) == 3)
    assert_fits(browser, "which")
    browser.find_element("css selector", "[value=espresso-machine]").click()
    shows(browser, "#answer", "The page’s product is Espresso Machine")
    titles = [each.text for each in browser.find_elements("css selector", ".listed h3")]
    assert titles[:2] == ["1. Biscotti boosted", "2. Honey pinned"] and "Tamper" not in str(titles)
    browser.find_element("css selector", ".listed summary").click()
    assert_fits(browser, "preview")
    predict(browser, product="tamper")
    shows(browser, ".listed h3", "Tamper sold out")


def test_a_preview_explains_ratings_that_are_no_numbers(registry):
    document = books.model().document
    labels = tuple(f"{label} of 5" for label in document.ratings.labels)
    scale = document.ratings.model_copy(update={"labels": labels, "satisfied": labels[-2:]})
    registry.publish(Model(document.model_copy(update={"ratings": scale})))
    assert "Its place on the scale" in Preview(registry, Served(registry)).answer({})
    registry.publish(grocer.model(returns=True), force=True)
    assert "likely to keep it" in Preview(registry, Served(registry)).answer({})


def test_a_preview_is_what_a_worker_gives_in_each_arm_and_its_reasons_add_up(pipeline, monkeypatch):
    registry, names = pipeline.registry, [f"c-{number}" for number in range(24)]
    registry.publish(books.model())
    Rollouts(registry).start(1, 0.3, seed="s", baseline="bestsellers")
    monkeypatch.setattr("needrate.registry.rollouts._new_id", lambda: "the-holdouts-seed")
    Rollouts(registry).hold_out(0.2, "trending")
    column = books.model().document.profile_columns[0]
    past = {name: [Fact(1, 0, "rating", f"b{n}", "5")] for n, name in enumerate(names)}
    CustomerStore(registry).add(past | {"typed": [Fact(1, 0, "attribute", column, "stored")]})
    dashboard = start(pipeline)
    says(worker := pipeline.start("--remember", "--redis-wait=5"), "holdout")

    def preview(**form):
        return BeautifulSoup(
            fetch(dashboard, "/answer", urlencode(form).encode())[1], "html.parser"
        )

    seen = set()
    for name in names:
        page, answer = preview(customer_id=name), post(worker, "/predict", {"customer_id": name})[1]
        assert [each.text for each in page.select(".title")] == [
            each["title"] for each in answer["predictions"]
        ]
        seen.add(answer["arm"])
        assert len(page.select(".why")) >= 10
        for table in page.select(".why"):
            *effects, total = (float(cell.text) for cell in table.select(".whole"))
            assert sum(effects) == pytest.approx(total, abs=1e-9)
    assert seen >= {"live", "control", "candidate"}
    assert (
        "other typed over stored" in preview(customer_id="typed", **{f"of:{column}": "other"}).text
    )
