import json
import signal
from dataclasses import replace

import pytest
from selenium.webdriver.support.select import Select

from needrate.models import Model
from needrate.models.experts.expert import Range
from needrate.registry.rollouts import Rollouts
from needrate.rollout.counts import Counts
from needrate.rollout.statistics import Interval
from needrate.sandbox.servers import RedisServer
from needrate.store.customers import CustomerStore
from needrate.store.facts import Fact
from needrate.stream.health.heartbeats import Process
from needrate.stream.monitor.tally import Tally
from support import books, paper, shop
from support.browsing import assert_fits, text
from support.pipeline import TOKEN, Pipeline, address, event, fetch, wait_for

pytestmark = pytest.mark.xdist_group("browsers")

MARKUP = "<img src=x onerror=document.title=1>"


def with_markup(variant):
    content = paper.model(variant).to_json().replace(b"Battery", MARKUP.encode())
    return Model.from_json(content, "a model with markup in a name")


def start(pipeline, **env):
    return pipeline.start(command="dashboard", wait_for="The dashboard is at", env=env)


def beat(registry, role, **details):
    """A heartbeat that does not go stale."""
    process = Process(role=role, place=role, lag=0, heard=2**40, **details)
    registry.client.hset(registry.keys.processes, role, process.model_dump_json())


def shows(browser, selector, words):
    wait_for(lambda: words in text(browser, selector))


def predict(browser, **typed):
    for name, value in typed.items():
        browser.find_element("name", name).send_keys(value)
    browser.find_element("css selector", "#profile button").click()


@pytest.fixture
def own(servers, tmp_path):
    with (
        RedisServer(tmp_path / "redis") as redis,
        Pipeline(replace(servers, redis=redis.url), tmp_path, partitions=0) as pipeline,
    ):
        yield pipeline


def test_the_page_is_true_through_trouble_new_versions_and_a_rollout(own, browser):
    registry, rollouts = own.registry, Rollouts(own.registry)
    registry.publish(with_markup(0), activate=False)
    browser.get(address(dashboard := start(own, NEEDRATE_TOKEN="")))
    assert "needrate activate" in text(browser, "#trouble")
    assert_fits(browser, "error")
    registry.activate(1)
    shows(browser, "#health", "No worker is running")
    shows(browser, "#model", "Version 1 answers")
    assert "unknown" in text(browser, "#pace") and "Last heard" in text(browser, "#heard")

    predict(browser, **{"of:Age": "M", "of:CPU": "A", f"of:{MARKUP}": "G", "of:Video": "superb"})
    shows(browser, "#answer", f"100% for “Average”: Age = M and CPU = A and {MARKUP} = G")
    assert "taken as unknown: Video" in text(browser, "#answer")
    assert_fits(browser, "no-worker")

    beat(registry, "worker", troubles={"kafka": "can't reach Kafka"})
    registry.publish(with_markup(1)), registry.publish(with_markup(2), activate=False)
    rollouts.start(3, 0.05), rollouts.ramp(0.25)
    for count in (100, 200):
        interval = Interval(0.02, 0.02 - 10 / count, 0.02 + 10 / count)
        counts = Counts({"control:customers": count})
        Tally(registry, registry.keys.rollout).record_interval(counts, interval, False)
    shows(browser, "#model", "Version 2 answers")
    shows(browser, "#rollout", "It has a share of 25% now")
    assert browser.find_element("name", "of:Age").get_property("value") == "M"
    assert "can't reach Kafka" in text(browser, "#health")
    assert_fits(browser, "kafka-away")

    table = "document.querySelector('#versions .scroll')"
    scrolled = browser.execute_script(f"{table}.scrollLeft = 30; return {table}.scrollLeft")
    (
        beat(registry, "worker", rate=1234, last_event=1e9, drift={"Age": 0.2}),
        beat(registry, "monitor"),
    )
    rollouts.stop("promoted"), registry.rollback()
    shows(browser, "#rollout", "Everyone gets version 2 now, which has replaced it")
    assert "Too early" not in text(browser, "#rollout") and "All is well" in text(
        browser, "#health"
    )
    assert "1,234" in text(browser, "#pace") and "01:46:40" in text(browser, "#pace")
    assert browser.execute_script(f"return {table}.scrollLeft") == scrolled
    assert_fits(browser, "well")

    dashboard.process.send_signal(signal.SIGSTOP)
    predict(browser)
    shows(browser, "#answer", "No answer")
    shows(browser, "#trouble", "does not answer")
    assert "All is well" not in text(browser, "body")
    assert_fits(browser, "hung")
    dashboard.process.send_signal(signal.SIGCONT)
    shows(browser, "body", "All is well")

    assert browser.find_elements("css selector", "img") == []
    loaded = browser.execute_script("return performance.getEntries().map(entry => entry.name)")
    assert all(url.startswith(browser.current_url) for url in loaded if "://" in url)


def test_a_stored_customer_gets_their_list_and_experts_can_be_singled_out(own, browser):
    def rows():
        return browser.find_elements("css selector", "#experts tbody tr:not([hidden]) .wide")

    own.registry.publish(books.model())
    CustomerStore(own.registry).add({"c-1": [Fact(1, 0, "rating", "b0", "5")]})
    browser.get(address(start(own)).replace("//", f"//anyone:{TOKEN}@"))
    predict(browser, customer_id="c-1")
    shows(browser, "#answer", "you rated The Last Alibi 5")
    assert "The Last Alibi: rated 5" in text(browser, "#answer")
    assert "These are the best 10" in text(browser, "#answer")
    assert_fits(browser, "customer")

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
    shows(browser, "#model", "Version 2 answers")
    for name, value, found in [("product", "p1", "item = p1"), ("column", "use", "use = games")]:
        (choice := Select(browser.find_element("name", name))).select_by_visible_text(value)
        assert [row.text for row in rows()] == [found]
        choice.select_by_index(0)
    browser.find_element("id", "search").send_keys("P1")
    assert [row.text for row in rows()] == ["item = p1"]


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
    wanted = "All is well", "<polygon", "1 and 2", "Expertise", "not yet proven", "joined: 200"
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


def test_a_wrong_name_is_an_error(pipeline):
    done = pipeline.run("dashboard", "no-such-model")
    assert (done.returncode, 'no model named "no-such-model"' in done.stderr) == (1, True)
