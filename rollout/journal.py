"""A *journal* has the lists that one customer was shown, and what they then viewed and bought.

A view, a cart or a line of an order joins the list that its `list_id` names, if that list held its
product. Otherwise it joins the latest list that held its product in the 24 hours before it. A
return goes wherever its purchase went.
"""

import zlib
from collections import Counter
from collections.abc import Iterator
from operator import attrgetter
from typing import Self

from msgspec import Struct, field
from msgspec.structs import replace

from .counts import UNIT

DAY_MS = 86_400_000
JOIN_MS = DAY_MS
MOST_LISTS = 500
MOST_LOOKS = 500
MOST_TRADES = 1000

Figures = Counter[tuple[int, str, str, str]]
"""By day, placement, arm and name. The whole shop's have no placement or arm. Money is in UNITs."""

_LOOKS = "view", "cart"


def code_of(name: str) -> int:
    """Stands for an id of any length, among one customer's. No id has 0."""
    return zlib.crc32(name.encode(errors="replace")) + 1 if name else 0


class Shown(Struct, array_like=True, gc=False):
    time: int
    offset: int
    id: int
    placement: str
    arm: str
    products: list[str]
    tests: list[tuple[str, str]] = []
    """The id of each rollout or holdout that it counts in, with its arm there."""
    is_baseline: bool = False


class Deed(Struct, array_like=True, gc=False):
    time: int
    offset: int
    kind: str
    product: str
    list_id: int = 0
    fingerprint: str = ""
    order: int = 0
    value: float | None = None


class _Sale(Struct):
    deed: Deed
    shown: Shown | None
    left: int
    """Of its value, after returns."""

    @classmethod
    def of(cls, deed: Deed, shown: Shown | None) -> Self:
        return cls(deed, shown, round((deed.value or 0) * UNIT))


class Journal(Struct, array_like=True, gc=False):
    lists: list[Shown] = field(default_factory=list)
    deeds: list[Deed] = field(default_factory=list)

    def show(self, shown: Shown) -> bool:
        """False for a list that it has, as when a worker answered one visit twice."""
        same = attrgetter("time", "id", "placement")
        if same(shown) in map(same, self.lists):
            return False
        self.lists.append(shown)
        return True

    def absorb(self, guest: "Journal", counts_in_tests: bool) -> None:
        """The journal of a cookie with which they have logged in."""
        self.lists += (each if counts_in_tests else replace(each, tests=[]) for each in guest.lists)
        self.deeds += guest.deeds

    def trim(self, oldest_ms: int) -> None:
        """What the dropped entries added to the figures stays."""
        lists = sorted(self.lists, key=attrgetter("time", "offset", "id"))
        self.lists = [shown for shown in lists if shown.time >= oldest_ms][-MOST_LISTS:]
        deeds = [deed for deed in self._distinct_deeds() if deed.time >= oldest_ms]
        self.deeds = [deed for deed in deeds if deed.kind in _LOOKS][-MOST_LOOKS:]
        self.deeds += [deed for deed in deeds if deed.kind not in _LOOKS][-MOST_TRADES:]

    def clicked(self) -> list[Shown]:
        return list({id(shown): shown for _, shown in self._joined() if shown}.values())

    def unstated_refunds(self) -> Counter[tuple[int, int]]:
        """By its record's time and offset, the UNITs that a return with no value takes back."""
        refunds, sales = Counter[tuple[int, int]](), list[_Sale]()
        for deed in self._distinct_deeds():
            if deed.kind == "purchase":
                sales.append(_Sale.of(deed, None))
            elif deed.kind == "return":
                amount = sum(part for _, part in _refunds(deed, sales))
                refunds[deed.time, deed.offset] += amount * (deed.value is None)
        return +refunds

    def figures(self) -> Figures:
        """All that its deeds count for. A click is dated by its list, and money by its payment."""
        figures, counted, sales = Figures(), set[object](), list[_Sale]()

        def add(time: int, shown: Shown | None, name: str, amount: int = 1) -> None:
            place = (shown.placement, shown.arm) if shown else ("", "")
            figures[time // DAY_MS, *place, name] += amount

        def add_once(what: object, time: int, shown: Shown | None, name: str) -> None:
            if (key := (what, shown and (shown.placement, shown.arm), name)) not in counted:
                counted.add(key)
                add(time, shown, name)

        def earn(time: int, shown: Shown | None, amount: int) -> None:
            add(time, None, "revenue", amount)
            if shown:
                add(time, shown, "revenue", amount)

        for deed, shown in self._joined():
            if deed.kind == "return":
                for through, amount in _refunds(deed, sales):
                    earn(deed.time, through, -amount)
                continue
            if shown:
                add_once((id(shown), deed.product), shown.time, shown, "clicks")
                add_once(id(shown), shown.time, shown, "clicked_lists")
            else:
                add(deed.time, None, "unjoined")
            if deed.list_id and not (shown and shown.id == deed.list_id):
                add(deed.time, None, "unmatched_list_ids")
            if deed.kind == "purchase":
                sales.append(sale := _Sale.of(deed, shown))
                earn(deed.time, shown, sale.left)
                add_once(deed.order, deed.time, None, "orders")
                if shown:
                    add_once(deed.order, deed.time, None, "orders_through_lists")
                    add_once(deed.order, deed.time, shown, "orders")
        return figures

    def _joined(self) -> Iterator[tuple[Deed, Shown | None]]:
        """The oldest first. A return comes with no list."""
        if not self.deeds:
            return
        waiting = sorted(self.lists, key=attrgetter("time", "offset", "id"), reverse=True)
        by_product, by_id = dict[str, Shown](), dict[tuple[int, str], Shown]()
        named_ids = {deed.list_id for deed in self.deeds} - {0}

        def note_id(shown: Shown) -> None:
            if shown.id in named_ids:  # A page's lists may share it.
                by_id.update({(shown.id, product): shown for product in ("", *shown.products)})

        for shown in waiting:  # A slow clock may date a deed before the list that it names.
            note_id(shown)
        for deed in self._distinct_deeds():
            while waiting and waiting[-1].time <= deed.time:
                note_id(shown := waiting.pop())
                by_product.update(dict.fromkeys(shown.products, shown))
            latest = by_product.get(deed.product)
            if deed.kind == "return":
                yield deed, None
            elif named := by_id.get((deed.list_id, deed.product)):
                yield deed, named
            else:
                yield deed, latest if latest and deed.time - latest.time <= JOIN_MS else None

    def _distinct_deeds(self) -> Iterator[Deed]:
        """The oldest first. One that was sent again counts at its first time."""
        seen = set[str]()
        for deed in sorted(self.deeds, key=attrgetter("time", "offset", "kind", "product")):
            if not deed.fingerprint or deed.fingerprint not in seen:
                seen.add(deed.fingerprint)
                yield deed


def _refunds(returned: Deed, sales: list[_Sale]) -> Iterator[tuple[Shown | None, int]]:
    """From the lines of the order that it names, or else the latest purchase of its product.

    With no value, it takes back all that is left of them.
    """
    alike = [sale for sale in sales if returned.product in ("", sale.deed.product)]
    lines = [sale for sale in alike if sale.deed.order == returned.order]
    lines = lines or (alike[-1:] if returned.product else [])
    left = sum(sale.left for sale in lines)
    amount = left if returned.value is None else round(-returned.value * UNIT)
    if not lines:
        yield None, amount
    for sale in lines:
        yield sale.shown, (part := round(amount * (sale.left / left if left else 1 / len(lines))))
        sale.left = max(sale.left - part, 0)
