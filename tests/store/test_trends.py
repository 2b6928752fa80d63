import json

import pytest

from needrate.scoring.batch import Deployed, Message
from needrate.scoring.pipeline import Pipeline
from needrate.store.catalogue_follower import with_stored_products
from needrate.store.customer_keys import digest_of
from needrate.store.customers import CustomerStore
from needrate.store.facts import UNDATED, Fact
from needrate.store.trends import Trends
from needrate.stream.kafka.producer import now_ms
from support import grocer
from support.store import everything

HOUR, WEEK = 3_600_000, 7 * 86_400_000


def bought(product, time, offset=0, source=1):
    return Fact(time, offset, "purchase", product, source=source, order=f"o{offset}")


def rush(product, time, customers=100, source=1):
    return {f"c{number}": [bought(product, time, number, source)] for number in range(customers)}


def test_a_share_is_what_is_sure_and_fades_within_two_weeks(registry):
    trends, start = Trends(registry), (now_ms() // WEEK + 1) * WEEK
    for _ in range(2):
        trends.add(rush("tea", start) | {"other": [bought("jam", start)]}, start)
    assert trends.shares(start) == {"tea": pytest.approx((100 - 2 * 10) / (101 + 100))}
    a_quarter = (25 - 2 * 5) / (101 / 4 + 100)
    assert trends.shares(start + WEEK * 7 // 4) == {"tea": pytest.approx(a_quarter)}
    assert trends.shares(start + 2 * WEEK) == {}
    keys = everything(registry.client, registry.keys.trend_prefix + "*")
    assert len(keys) == 6 and all(0 < registry.client.pttl(key) <= 3 * WEEK for key in keys)


def test_one_customer_neither_makes_a_trend_nor_drowns_one(registry):
    trends, now = Trends(registry), (now_ms() // HOUR + 1) * HOUR
    trends.add({"bot": [bought("tea", now, offset) for offset in range(4000)]}, now)
    assert trends.shares(now) == {}
    trends.add(rush("jam", now) | {"bot": [bought(f"p{n}", now) for n in range(4000)]}, now)
    assert trends.shares(now) == {"jam": pytest.approx(80 / (100 + 50 + 100))}


def test_tables_old_purchases_views_and_forgotten_customers_feed_no_trend(registry):
    store, now = CustomerStore(registry), now_ms()
    store.add(rush("loaded", now, source=UNDATED))
    store.add(rush("old", now - 3 * WEEK))
    store.add({f"c{n}": [Fact(now, n, "view", "viewed", source=1)] for n in range(100)})
    assert not everything(registry.client, registry.keys.trend_prefix + "*")

    store.add(sale := rush("tea", now, customers=9))
    store.forget("c0", now)
    store.add(sale)
    held = everything(registry.client, registry.keys.trend_prefix + "*")
    assert digest_of("c1") in repr(held) and digest_of("c0") not in repr(held)
    assert Trends(registry).shares(now) == {"tea": pytest.approx(3 / 109, abs=1e-3)}


def test_a_product_that_takes_off_enters_trending_and_personal_lists(registry):
    def lists(deployed):
        past = [{"product": f"tea{number}", "kind": "purchase"} for number in range(3)]
        events = [{"list": kind} for kind in ("trending", "for_you", "bestsellers")]
        events.append({"activity": past})
        sent = (json.dumps({"profile": {}, "top": 3} | event).encode() for event in events)
        (answered,) = Pipeline().run(
            [Message(each, "test", 0) for each in sent], deployed, lambda: 9
        )
        for message in answered:
            predictions = json.loads(message.output)["predictions"]
            for each in predictions:
                effects = sum(why["effect"] for why in each["why"])
                assert effects == pytest.approx(each["score"], abs=1e-3)
            yield {each["product"]: each["why"][0]["text"] for each in predictions}

    published = Deployed("shop", 1, grocer.model())
    before = list(lists(published))
    cold = next(f"soap{n}" for n in range(12) if not any(f"soap{n}" in each for each in before))
    CustomerStore(registry).add(rush(cold, now_ms()))
    trending, new_visitor, bestsellers, tea_drinker = lists(
        with_stored_products(registry, published)
    )
    assert trending[cold] == new_visitor[cold] == tea_drinker[cold] == "Selling fast right now"
    assert bestsellers == before[2] and list(lists(published)) == before
