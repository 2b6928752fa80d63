import json
import signal

import pytest
from selenium.webdriver.support.select import Select

from needrate.models import Model
from needrate.models.experts.expert import Range
from needrate.registry.rollouts import Rollouts
from needrate.rollout.counts import Counts
from needrate.rollout.statistics import Interval
from needrate.sandbox.ports import free_port
from needrate.store.customers import CustomerStore
from needrate.store.facts import Fact
from needrate.stream.monitor.tally import Tally
from support import books, paper, shop
from support.browsing import assert_fits, predict, shows, text
from support.heartbeats import beat
from support.pipeline import TOKEN, address, event, fetch, wait_for

pytestmark = pytest.mark.xdist_group("browsers")

MARKUP = "<img src=x onerror=document.title=1>"


def with_markup(variant):
    content = paper.model(variant).to_json().replace(b"Battery", MARKUP.encode())
    return Model.from_json(content, "a model with markup in a name")


def start(pipeline, **env):
    return pipeline.start(command="dashboard", wait_for="The dashboard is at", env=env)


def test_the_page_is_true_through_trouble_new_versions_and_a_rollout(own, browser):
    registry, rollouts = own.registry, Rollouts(own.registry)
    browser.get(address(dashboard := start(own, NEEDRATE_TOKEN="")))
    assert "has no model named" in text(browser, "#trouble") and "waits" in dashboard.output()
    registry.publish(with_markup(0), activate=False)
    shows(browser, "#trouble", "needrate activate")
    assert_fits(browser, "error")
    registry.activate(1)
    shows(browser, "#health", "No worker is running")
    shows(browser, "#preview", "Version 1 is live")
    assert "Last heard" in text(browser, "#heard")

    predict(browser, **{"of:Age": "M", "of:CPU": "A", f"of:{MARKUP}": "G", "of:Video": "superb"})
    shows(browser, "#answer", f"100% for “Average”: Age = M and CPU = A and {MARKUP} = G")
    assert "taken as unknown: Video" in text(browser, "#answer")
    assert_fits(browser, "no-worker")
    registry.publish(with_markup(1))
    shows(browser, "#preview", "Version 2 is live")
    assert browser.find_element("name", "of:Age").get_property("value") == "M"
    browser.refresh()
    assert browser.find_element("name", "of:Age").get_property("value") == "M"
    assert browser.find_elements("css selector", "img") == []

    browser.find_element("link text", "Details for operators").click()
    shows(browser, "#pace", "unknown")
    beat(registry, "worker", troubles={"kafka": "can't reach Kafka"})
    registry.publish(with_markup(2), activate=False)
    rollouts.start(3, None), rollouts.ramp(0.005)
    for count in (100, 200):
        interval = Interval(-5000, -5000 - 288332 / count, -5000 + 288332 / count)
        counts = Counts({"control:customers": count})
        Tally(registry, registry.keys.rollout).record_interval(counts, interval, False)
    shows(browser, "#rollout", "It has a share of 0.5% now")
    wait_for(lambda: browser.find_elements("css selector", "#rollout canvas"))
    assert "can't reach Kafka" in text(browser, "#health")
    assert_fits(browser, "kafka-away")

    table = "document.querySelector('#versions .scroll')"
    scrolled = browser.execute_script(f"{table}.scrollLeft = 30; return {table}.scrollLeft")
    (
        beat(registry, "worker", rate=1234, last_event=1e9, drift={"Age": 0.2}),
        beat(registry, "monitor"),
    )
    rollouts.stop("promoted"), registry.rollback()
    shows(browser, "#rollout", "Then it was rolled back. Everyone gets version 2 now")
    assert "All is well" in text(browser, "#health")
    tags = browser.find_elements("css selector", "#past .tag")
    assert [tag.text for tag in tags] == ["rolled back", "passed"]
    assert "Too early to say" in text(browser, "#past") and "0.5%" in text(browser, "#past")
    assert "1,234" in text(browser, "#pace") and "01:46:40" in text(browser, "#pace")
    assert browser.execute_script(f"return {table}.scrollLeft") == scrolled
    assert_fits(browser, "well")

    dashboard.process.send_signal(signal.SIGSTOP)
    shows(browser, "#trouble", "does not answer")
    assert "All is well" not in text(browser, "body")
    assert_fits(browser, "hung")
    dashboard.process.send_signal(signal.SIGCONT)
    shows(browser, "body", "All is well")

    assert browser.find_elements("css selector", "img") == []
    loaded = browser.execute_script("return performance.getEntries().map(entry => entry.name)")
    assert all(url.startswith(address(dashboard)) for url in loaded if "://" in url)


def test_a_stored_customer_gets_their_list_and_experts_can_be_singled_out(own, browser):
    def rows():
        return browser.find_elements("css selector", "#experts tbody tr:not([hidden]) .wide")

    own.registry.publish(books.model())
    CustomerStore(own.registry).add({"c-1": [Fact(1, 0, "rating", "b0", "5")]})
    browser.get(address(start(own)).replace("//", f"//anyone:{TOKEN}@"))
    predict(browser, customer_id="c-1")
    shows(browser, "#answer", "The Last Alibi: rated 5")
    browser.find_element("css selector", ".listed summary").click()
    assert "you rated The Last Alibi 5" in text(browser, "#answer")
    assert_fits(browser, "customer")
    browser.find_element("link text", "Details for operators").click()

    document = shop.model(12, experts=4).document
    whens = [
        {"item": ("p1",)},
        {"item": ("p10", "p11")},
        {"use": ("games",)},
        {"price": Range(up_to=5)},
    ]
    experts = [
        one.model_copy(update={"when": w}) for one, w in zip(document.experts, whens, strict=True)
    ]
    changed = Model(type(document)(**document.model_dump() | {"experts": experts}))
    own.registry.publish(changed, force=True)
    shows(browser, "#model", "Experts of version 2")
    for name, value, found in [("product", "p1", "item = p1"), ("column", "use", "use = games")]:
        (choice := Select(browser.find_element("name", name))).select_by_visible_text(value)
        assert [row.text for row in rows()] == [found]
        choice.select_by_index(0)
    for words, found in ("P1", ["item = p1"]), ("2", ["use = games"]), ("(<20)", []):
        (search := browser.find_element("id", "search")).clear()
        search.send_keys(words)
        assert [row.text for row in rows()] == found
    assert text(browser, "#found") == "No expert fits that."

    prices = "Restaurant(<20)", "Restaurant(20-50)"
    content = (
        changed.to_json()
        .replace(b"games", prices[0].encode())
        .replace(b"office", prices[1].encode())
    )
    own.registry.publish(Model.from_json(content, "renamed"), force=True)
    shows(browser, "#model", "Experts of version 3")
    assert [row.text for row in rows()] == [f"use = {prices[0]}"]


def test_the_page_shows_what_real_workers_and_a_monitor_report(pipeline):
    (
        pipeline.registry.publish(paper.model()),
        pipeline.registry.publish(paper.model(1), activate=False),
    )
    Rollouts(pipeline.registry).start(2, None)
    dashboard, worker = start(pipeline), pipeline.start()
    pipeline.start(command="monitor")
    pipeline.produce(event(number, customer_id=number) for number in range(200))
    pipeline.drained(200)
    ratings = (json.dumps({"customer_id": n, "rating": "Good"}).encode() for n in range(200))
    pipeline.produce(ratings, pipeline.feedback)
    wanted = "All is well", "data-chart", "1 and 2", "Expertise", "not yet proven", "joined: 200"
    wait_for(lambda: all(words in fetch(dashboard, "/standing")[1] for words in wanted))
    worker.stop(signal.SIGKILL)
    wait_for(lambda: "No worker is running" in fetch(dashboard, "/standing")[1])


def test_a_token_guards_the_page_and_trouble_is_shown_in_words(pipeline):
    pipeline.registry.publish(paper.model(), activate=False)
    dashboard = start(pipeline, NEEDRATE_TOKEN="open-sesame")
    assert [fetch(dashboard, path)[0] for path in ("/", "/standing")] == [401, 401]
    assert "Reload this page" in fetch(dashboard, "/", headers={"Accept": "text/html"})[1]
    status, page = fetch(dashboard, "/", headers={"Authorization": "Bearer open-sesame"})
    assert (status, "needrate activate" in page) == (503, True)


def test_it_waits_for_a_redis_that_is_down(pipeline):
    dashboard = start(pipeline, NEEDRATE_REDIS=f"redis://127.0.0.1:{free_port()}")
    status, page = fetch(dashboard, "/")
    assert status == 503 and "Redis" in page and "This page waits" in page
