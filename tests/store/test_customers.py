from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from needrate.store.customers import CustomerStore
from needrate.store.facts import Fact
from needrate.store.products import ProductStore
from support.pipeline import wait_for
from support.store import history, holds, stored


def rating(time, product="p1"):
    return [Fact(time, 0, "rating", product, "5")]


def test_writers_that_share_a_record_lose_nothing(registry):
    customers, products = CustomerStore(registry), ProductStore(registry)

    def write(number):
        customers.add({"{c}": rating(number, f"p{number}")})
        products.add({"p": [Fact(number, 0, "attribute", f"a{number}", number)]})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(80)))
    assert len(customers.recall(["{c}"])["{c}"].activity) == 80
    assert len(products.records(["p"])["p"].attributes) == 80


def test_a_silent_customer_expires_and_a_visit_puts_that_off(registry):
    brief, usual = CustomerStore(registry, timedelta(seconds=2)), CustomerStore(registry)
    brief.add({"visits": rating(1), "silent": rating(1)})
    usual.keep(["visits", "stranger"])
    wait_for(lambda: not usual.record("silent").activity)
    assert usual.expires_in("visits").days == 399
    assert usual.expires_in("stranger") is None


def test_a_forgotten_customer_stays_so_after_their_record_has_expired(registry):
    store = CustomerStore(registry, timedelta(milliseconds=500))
    store.add({"someone-7": rating(10) + rating(9000, "from the future")})
    store.forget("someone-7", now_ms=100)
    assert not holds(registry.client, "someone-7") and not holds(registry.client, "from the future")
    wait_for(lambda: store.expires_in("someone-7") is None)
    counts = CustomerStore(registry).add({"someone-7": rating(10) + rating(9500, "later")})
    assert (history(store.record("someone-7")), counts["voided"]) == ({"later": "5"}, 1)


def test_a_damaged_record_costs_only_its_customer_and_the_next_update_mends_it(registry, caplog):
    store = CustomerStore(registry)
    store.add({"a": rating(1), "b": rating(1)})
    registry.client.set(store._key("a"), b"\xc1")
    assert store.recall(["a", "b", "new"]).keys() == {"b", "new"}
    store.add({"a": rating(2)})
    assert store.record("a").activity and "damaged" in caplog.text


def view(minute, product="p1"):
    return [Fact(60_000 * minute, minute, "view", product, None, 7)]


def test_views_and_purchases_are_recalled_in_one_order_and_forgotten_together(registry):
    store, bought = CustomerStore(registry), view(2, "bought")[0]._replace(kind="purchase")
    store.add({"c": [*view(3, "last"), bought, *view(1, "first")]})
    assert store.recall(["c"])["c"].activity.products == ["first", "bought", "last"]
    store.forget("c", now_ms=100)
    store.add({"c": view(3, "last")})
    assert store.facts("c") == [] and not holds(registry.client, "first")


def test_only_the_latest_visitors_are_kept_and_whoever_buys_or_comes_back_stays(registry):
    store = CustomerStore(registry, most_visitors=5)
    store.add({"rater": rating(1), "buyer": view(1), "returning": view(1), "lingering": view(1)})
    store.add({"rater": view(2), "returning": view(62), "lingering": view(60)})
    store.add({"buyer": [Fact(9, 9, "purchase", "p1", None, 7)]})
    cookies = {f"cookie-{minute}": view(minute) for minute in range(100, 150)}
    assert store.add(cookies)["visitors_dropped"] == 46
    before = stored(registry)
    store.add(cookies)
    assert stored(registry) == before
    everyone = ["rater", "buyer", "returning", "lingering", *cookies]
    days = {name: store.expires_in(name).days for name in everyone if store.expires_in(name)}
    assert days == dict.fromkeys(everyone[:3], 399) | dict.fromkeys(everyone[-5:], 6)
    keys = registry.client.keys(registry.keys.customer_prefix + "*")
    assert sorted(registry.client.ttl(key) > 8 * 86_400 for key in keys) == [False] * 6 + [True] * 6
