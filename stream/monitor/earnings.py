"""What lists were shown, clicked and bought from, by day. `needrate earnings --json` prints this.

What is sold through a list is no gain: the customer may have bought it anyway. Only a rollout or a
holdout shows what lists add.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, timedelta
from typing import Any, Self, TypeVar

from pydantic import BaseModel

from needrate.registry.redis_client import translated_errors
from needrate.registry.registry import Registry
from needrate.rollout.counts import UNIT

KEPT_DAYS = 400
SHOWN_DAYS = 30

_FIRST_DAY = date(1970, 1, 1)

Key = TypeVar("Key")


class Totals(BaseModel):
    @classmethod
    def of(cls, rows: Iterable["Totals"]) -> Self:
        totals = Counter[str]()
        for row in rows:
            totals.update({name: getattr(row, name) for name in cls.model_fields})
        return cls(**{name: round(total, 4) for name, total in totals.items()})


class ListTotals(Totals):
    lists: int = 0
    clicks: int = 0
    """Products of those lists that were then viewed, put in the cart or bought, each once."""
    clicked_lists: int = 0
    """Those of the lists that had a click."""
    orders: int = 0
    """The orders with a line that came through such a list."""
    revenue: float = 0
    """Of those lines alone, less their returns."""


class ShopTotals(Totals):
    """All that was sold, through a list or not."""

    orders: int = 0
    revenue: float = 0
    """Less returns."""
    orders_through_lists: int = 0
    """Each once, though its lines may come through several placements."""
    baseline_lists: int = 0
    anonymous_lists: int = 0
    """Those that had no customer id, which nothing can join."""
    unjoined: int = 0
    """The views, carts and lines of orders that joined no list."""
    unmatched_list_ids: int = 0
    """Those whose `list_id` names no list of their customer's that held their product."""


class ListRow(ListTotals):
    day: date
    placement: str
    """For a list that had none, its kind, such as `for_you`."""
    arm: str


class ShopRow(ShopTotals):
    day: date


class Earnings(BaseModel):
    """Days are UTC's, the oldest first. One on which nothing happened has no row."""

    first_day: date
    last_day: date
    rows: list[ListRow]
    shop: list[ShopRow]

    def totals_by(self, key: Callable[[ListRow], Key]) -> dict[Key, ListTotals]:
        groups = defaultdict[Key, list[ListRow]](list)
        for row in self.rows:
            groups[key(row)].append(row)
        return {name: ListTotals.of(rows) for name, rows in groups.items()}


def field_of(placement: str, arm: str, name: str) -> str:
    return f"{placement}:{arm}:{name}"


def read_earnings(registry: Registry, days: int) -> Earnings:
    """Of today and the days before it, `days` in all."""
    numbers = _latest_days(days)
    with translated_errors(registry.client), registry.client.pipeline(False) as reads:
        for number in numbers:
            reads.hgetall(registry.keys.earnings(number))
        stored = reads.execute()
    figures = defaultdict[tuple[date, str, str], dict[str, Any]](dict)
    for number, fields in zip(numbers, stored, strict=True):
        for field, amount in fields.items():
            placement, arm, name = field.decode().rsplit(":", 2)
            figure = float(amount) / UNIT if name == "revenue" else int(amount)
            figures[_date(number), placement, arm][name] = figure
    found = sorted((key, some) for key, some in figures.items() if any(some.values()))
    return Earnings(
        first_day=_date(numbers[0]),
        last_day=_date(numbers[-1]),
        rows=[
            ListRow(day=day, placement=at, arm=arm, **some) for (day, at, arm), some in found if arm
        ],
        shop=[ShopRow(day=day, **some) for (day, _, arm), some in found if not arm],
    )


def read_shown(registry: Registry) -> Counter[str]:
    """By product, or for a variant its parent, how many recent lists held it, but for baselines."""
    shown = Counter[str]()
    with translated_errors(registry.client):
        for day in _latest_days(SHOWN_DAYS):
            counts = registry.client.hscan_iter(registry.keys.shown(day), count=2000)
            shown.update({product.decode(): int(count) for product, count in counts})
    return shown


def _latest_days(count: int) -> range:
    today = (datetime.now(UTC).date() - _FIRST_DAY).days
    return range(today - count + 1, today + 1)


def _date(number: int) -> date:
    return _FIRST_DAY + timedelta(days=number)
