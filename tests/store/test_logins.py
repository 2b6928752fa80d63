"""Merging cookies into customers, in a real Redis."""

from itertools import count

import pytest

from needrate.events.logins import Login
from needrate.store.customers import CustomerStore
from needrate.store.facts import UNDATED, Fact, Tombstone
from needrate.store.links import MOST_COOKIES
from needrate.stream.monitor.customer_data import customer_data
from support.store import stored

FEEDBACK, UPDATES = 7, 8


class Shop:
    """Feeds the store as the monitor does, one second after another, and can do it all again."""

    def __init__(self, registry):
        self.registry, self.store = registry, CustomerStore(registry)
        self._offsets, self._log = count(1), []

    def does(self, name, product, kind="view"):
        offset = next(self._offsets)
        return self._feed((name, Fact(1000 * offset, offset, kind, product, None, FEEDBACK)))

    def logs_in(self, customer, cookie):
        offset = next(self._offsets)
        return self._feed(Login(customer, cookie, 1000 * offset, offset))

    def deletes(self, name):
        offset = next(self._offsets)
        self._feed((name, Tombstone(1000 * offset, offset, UPDATES)))

    def past(self, name):
        return self.store.recall([name])[name].activity.products

    def arm_id(self, name):
        return self.store.recall([name])[name].arm_id or name

    def replay(self):
        for event in self._log:
            self._apply(event)

    def _feed(self, event):
        self._log.append(event)
        return self._apply(event)

    def _apply(self, event):
        if not isinstance(event, Login):
            return self.store.add({event[0]: [event[1]]})
        if (outcome := self.store.link(event, FEEDBACK)) == "logins":
            self.store.merge([event.cookie])
        return outcome


@pytest.fixture
def shop(registry):
    """Whatever a test does, reading it all again must change nothing."""
    yield (made := Shop(registry))
    before = stored(registry)
    made.replay()
    assert stored(registry) == before


def test_a_cookie_stands_for_its_customer_and_a_second_device_takes_their_arm(shop):
    shop.does("laptop", "seen")
    shop.does("laptop", "bought", "purchase")
    assert shop.logs_in("ann", "laptop") == "logins"
    shop.does("laptop", "late")
    shop.does("phone", "on the bus")
    shop.logs_in("ann", "phone")
    for name in "ann", "laptop", "phone":
        assert shop.past(name) == ["seen", "bought", "late", "on the bus"]
        assert shop.arm_id(name) == "laptop"
    assert shop.store.facts("laptop") == shop.store.facts("phone") == []
    assert shop.store.expires_in("ann").days == 399
    held = customer_data(shop.registry, "phone")
    assert (held.customer_id, held.cookies, len(held.views)) == ("ann", ["laptop", "phone"], 3)


def test_a_shared_device_stands_for_nobody(shop):
    shop.does("kiosk", "hers")
    shop.logs_in("ann", "kiosk")
    shop.does("bob", "his")
    assert shop.logs_in("bob", "kiosk") == "shared_logins"
    shop.does("kiosk", "whose")
    shop.store.add({"kiosk": [Fact(10**7, 99, "view", "next day", None, FEEDBACK)]})
    assert shop.logs_in("ann", "kiosk") == "shared_logins"
    assert list(map(shop.past, ["ann", "bob", "kiosk"])) == [
        ["hers"],
        ["his"],
        ["whose", "next day"],
    ]
    assert list(map(shop.arm_id, ["ann", "bob"])) == ["kiosk", "bob"]
    shop.deletes("bob")
    assert shop.past("ann") == ["hers"]


def test_two_customers_never_merge_by_a_chain_a_cycle_or_a_mistake(shop):
    shop.store.add({"updated": [Fact(1, 1, "attribute", "age", 30, UPDATES)]})
    shop.store.add({"loaded": [Fact(1, 1, "purchase", "tea", None, UNDATED)]})
    shop.store.add({"upgraded": [Fact(1, 1, "rating", "tea", "5")]})
    shop.does("cookie", "seen")
    shop.logs_in("ann", "cookie")
    before = stored(shop.registry)
    pairs = [("bob", "ann"), ("cookie", "ann"), ("cookie", "other")]
    for customer, cookie in *pairs, ("bob", "updated"), ("bob", "loaded"), ("bob", "upgraded"):
        assert shop.logs_in(customer, cookie) == "refused_logins"
    assert shop.logs_in("ann", "ann") == "void_logins"
    assert stored(shop.registry) == before


def test_an_id_that_proves_to_be_a_customer_stands_for_itself_again(shop):
    shop.does("ann", "hers")
    shop.logs_in("ann", "bob")
    shop.store.add({"bob": [Fact(1, 1, "purchase", "his", None, UNDATED)]})
    assert (shop.past("ann"), shop.past("bob")) == (["hers"], ["his"])


@pytest.mark.parametrize("name", ["someone-7", "cookie-1"])
@pytest.mark.parametrize("by_tombstone", [False, True])
def test_forgetting_either_id_forgets_all_and_the_next_login_starts_anew(shop, name, by_tombstone):
    ids = ["someone-7", "cookie-1", "cookie-2"]
    for cookie in ids[1:]:
        shop.does(cookie, "secret")
        shop.logs_in("someone-7", cookie)
    if by_tombstone:
        shop.deletes(name)
    else:
        shop.store.forget(name, now_ms=0)
    shop.replay()
    assert shop.store.forgotten(ids).keys() == set(ids)
    assert not any(text in repr(stored(shop.registry)) for text in ("secret", *ids))
    shop.does("cookie-1", "new")
    shop.logs_in("someone-else", "cookie-1")
    assert shop.past("someone-else") == ["new"]
    shop.deletes("someone-else")


def test_only_the_latest_cookies_stand_for_a_customer_who_keeps_the_views_of_all(shop):
    for number in range(MOST_COOKIES + 2):
        shop.does(f"k{number}", f"p{number}")
        shop.logs_in("ann", f"k{number}")
    assert shop.store.links.ids_of("ann")[1:] == [f"k{n}" for n in range(2, MOST_COOKIES + 2)]
    assert len(shop.past("k2")) == MOST_COOKIES + 2 and shop.past("k1") == []
    assert shop.arm_id("ann") == "k0"
