"""What lists earn, with a real worker, monitor and dashboard."""

import json
import random
import signal
from collections import Counter

import pytest
from bs4 import BeautifulSoup

from needrate.stream.monitor.customer_data import customer_data
from needrate.stream.monitor.earnings import ListTotals, read_earnings
from needrate.stream.monitor.status import status
from support import grocer
from support.pipeline import fetch, says, wait_for
from support.store import counted, holds, post

RULES = "[home]\ntop = 4\n[basket]\nlist = 'together'\ntop = 3\n"
PRODUCTS = [f"{aisle}{number}" for aisle in grocer.AISLES for number in range(12)]


def encoded(events):
    return [json.dumps(event).encode() for event in events]


def trade(pipeline, draw):
    """Most customers get a list. Gives what they then do."""
    visits = [
        {
            "event_id": f"e{number}",
            "customer_id": f"c{customer}",
            "anchors": [draw.choice(PRODUCTS)],
        }
        | {"placement": draw.choice(["home", "basket"])}
        for number, customer in enumerate(draw.sample(range(700), 600), pipeline.sent)
    ]
    pipeline.produce(encoded(visits))
    pipeline.sent += len(visits)
    new, done = {visit["event_id"] for visit in visits}, []
    for answer in (json.loads(record.value) for record in pipeline.drained()):
        if answer["event_id"] in new:
            listed = [each["product"] for each in answer["predictions"]]
            who = {"customer_id": answer["customer_id"]}
            who |= {"list_id": answer["event_id"]} if draw.random() < 0.5 else {}
            done += [who | {"kind": "view", "product": draw.choice(listed)}] * draw.randrange(3)
            if draw.random() < 0.4:
                bought = {draw.choice(listed), draw.choice(PRODUCTS)}
                lines = [{"product": name, "value": draw.randrange(1, 999) / 10} for name in bought]
                done.append(
                    who
                    | {
                        "order": answer["event_id"],
                        "event_id": answer["event_id"],
                        "products": lines,
                    }
                )
    return done


def summed(pipeline):
    """By placement and arm, from the topics alone, as the manual words the rule."""
    lists = [
        (int(dict(record.headers)["needrate_visit_time"]), json.loads(record.value))
        for record in pipeline.read()
    ]
    totals, clicks, orders, seen = Counter(), set(), set(), set()
    for _, answer in lists:
        totals[answer["placement"], answer["arm"], "lists"] += 1
    for record in sorted(pipeline.read(pipeline.feedback), key=lambda record: record.timestamp):
        event = json.loads(record.value)
        if event.get("event_id") in seen:
            continue
        seen |= {event["event_id"]} if "event_id" in event else set()
        theirs = [each for each in lists if each[1]["customer_id"] == event["customer_id"]]
        for line in event.get("products", [event]):
            holding = [
                each
                for each in theirs
                if line["product"] in [p["product"] for p in each[1]["predictions"]]
            ]
            named = [each for each in holding if each[1]["event_id"] == event.get("list_id")]
            earlier = [each for each in holding if each[0] <= record.timestamp]
            if joined := named or earlier:
                _, answer = max(joined, key=lambda each: each[0])
                place = answer["placement"], answer["arm"]
                clicks.add((*place, answer["event_id"], line["product"]))
                orders |= {(*place, event["order"])} if "order" in event else set()
                totals[*place, "revenue"] += line.get("value", 0)
    totals.update((*each[:2], "clicks") for each in clicks)
    totals.update((*each[:2], "orders") for each in orders)
    return totals


def test_the_pages_figures_equal_a_sum_over_the_topics_after_kill_9_and_replays(pipeline):
    registry, draw = pipeline.registry, random.Random(0)
    registry.publish(grocer.model())
    (rules := pipeline.folder / "rules.toml").write_text(RULES)
    pipeline.run("rules", "set", pipeline.name, rules)
    started = pipeline.run(
        "rollout", "start", pipeline.name, "--control=bestsellers", "--share=30%"
    )
    assert (
        "against bestsellers is running, with a share of 30%, judged by conversion"
        in started.stdout
    )
    pipeline.create(pipeline.feedback, 3)
    dashboard = pipeline.start(command="dashboard", wait_for=None)
    monitor = pipeline.start(command="monitor", wait_for=None)
    pipeline.start()
    done = trade(pipeline, draw)
    pipeline.produce(encoded(done), pipeline.feedback)
    wait_for(lambda: ListTotals.of(read_earnings(registry, 2).rows).clicks)
    monitor.stop(signal.SIGKILL)
    later = trade(pipeline, draw) + [event for event in done if "order" in event]
    pipeline.produce(encoded(later), pipeline.feedback)
    pipeline.start("--group", again := f"{pipeline.name}.again", command="monitor")
    wait_for(lambda: pipeline.committed(again) == 1200 + len(done) + len(later))

    expected, found = summed(pipeline), Counter()
    for row in json.loads(pipeline.run("earnings", pipeline.name, "--json").stdout)["rows"]:
        for name in "lists", "clicks", "orders", "revenue":
            found[row["placement"], row["arm"], name] += row[name]
    assert len(expected) == 2 * 3 * 4 and dict(found) == pytest.approx(dict(expected))
    page = BeautifulSoup(fetch(dashboard, "/")[1], "html.parser")
    for placement, *cells in (row.select("td") for row in page.select("#placements > tr")):
        totals = [
            sum(
                n
                for (at, _, figure), n in expected.items()
                if (at, figure) == (placement.text, name)
            )
            for name in ("lists", "clicks", "orders", "revenue")
        ]
        assert [float(cell.text.replace(",", "")) for cell in cells] == pytest.approx(totals)
    assert len(page.select("#placements > tr")) == 2

    arms = {json.loads(r.value)["customer_id"]: json.loads(r.value)["arm"] for r in pipeline.read()}
    ordered = Counter(
        map(arms.get, {event["customer_id"] for event in done + later if "order" in event})
    )
    for arm, figures in status(registry).rollout.arms.items():
        assert figures.converted == ordered[arm] <= figures.clickers < figures.customers


def test_a_guests_list_is_joined_after_a_login_and_a_surge_reaches_every_arm(pipeline):
    registry, name = pipeline.registry, pipeline.name
    registry.publish(grocer.model())
    assert (
        pipeline.run("rollout", "holdout", name, "--share=50%", "--control=trending").returncode
        == 0
    )
    pipeline.start("--remember", command="monitor", wait_for=None)
    worker = pipeline.start("--remember", "--redis-wait=5")
    says(worker, "holdout")

    def ask(customer, **event):
        return post(worker, "/predict", {"customer_id": customer, "top": 3} | event)[1]

    shown = ask("first-visit")
    order = {"order": 1, "product": shown["predictions"][0]["product"], "value": 12}
    post(worker, "/identify", {"customer_id": "ann", "previous_id": "first-visit"})
    counted(registry, logins=1)
    post(worker, "/feedback", {"customer_id": "ann"} | order)
    wait_for(lambda: ListTotals.of(read_earnings(registry, 2).rows).revenue == 12)
    side = "control" if shown["arm"] == "holdout" else "candidate"
    wait_for(lambda: (arm := status(registry).holdout.arms[side]).converted == arm.clickers == 1)
    assert [entry.name for entry in customer_data(registry, "ann").lists] == ["for_you"]
    pipeline.run("customer", "forget", name, "ann")
    assert not holds(registry.client, "first-visit") and customer_data(registry, "ann").is_empty

    def firsts():
        return {
            (each["arm"], each["predictions"][0]["product"])
            for each in map(ask, "abcdefghijklmnopqrst")
        }

    hit = next(product for product in PRODUCTS if product not in {first for _, first in firsts()})
    post(
        worker,
        "/feedback",
        [{"customer_id": f"new{n}", "order": n, "product": hit} for n in range(200)],
    )
    wait_for(lambda: firsts() == {("live", hit), ("holdout", hit)}, seconds=60)
