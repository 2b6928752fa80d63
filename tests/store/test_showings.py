import json
from types import SimpleNamespace

from needrate.events.logins import Login
from needrate.scoring.rotation import WithShowings
from needrate.store.customers import CustomerStore
from needrate.store.facts import Fact
from needrate.store.showings import MOST_BYTES
from needrate.stream.kafka.producer import now_ms
from needrate.stream.monitor.showing_writer import store_showings
from support.store import everything

DAY_MS = 86_400_000


def test_showings_are_bounded_counted_once_and_kept_only_of_customers(registry):
    store, now = CustomerStore(registry), now_ms()
    store.add(
        {
            "c": [Fact(now, 0, "purchase", "tea1", source=1)],
            "visitor": [Fact(now, 1, "view", "tea1", source=1)],
        }
    )

    def show(customer, times, products=("tea2",), **changes):
        event = {"event_id": "e", "customer_id": customer, "model": registry.name}
        event |= {"placement": "home", "rotates": True}
        event["predictions"] = [{"product": name} for name in products]
        value = json.dumps(event | changes, separators=(",", ":")).encode()
        records = [SimpleNamespace(value=value, headers=(), timestamp=time) for time in times]
        store_showings(records, registry.name, store)

    def times(customer="c"):
        return [each.time_ms for each in store.recall([WithShowings(customer)])[customer].showings]

    def held():
        return everything(registry.client, registry.keys.customer_prefix + "*:shown")

    show("visitor", [now])
    show("crawler", [now])
    show("c", [now - 31 * DAY_MS])
    show("c", [now], model="another")
    show("c", [now], rotates=False)
    assert not held()

    show("c", [now - DAY_MS, now - DAY_MS])
    show("c", [now - DAY_MS], ["tea3"])
    assert times() == [now - DAY_MS]
    assert not store.recall(["c"])["c"].showings
    assert 0 < registry.client.pttl(*held()) <= 29 * DAY_MS

    store.link(Login(customer="c", cookie="cookie", time=now - 1000, offset=0), 1)
    show("cookie", range(now - 500, now - 350))
    assert times() == times("cookie") == list(range(now - 450, now - 350))
    show("c", range(now - 50, now), [f"{number:0100}" for number in range(10)])
    assert MOST_BYTES / 2 < len(*held().values()) <= MOST_BYTES

    store.forget("c", now)
    show("c", [now - 1])
    show("cookie", [now - 1])
    assert not held()
