"""The facts of the owner's page: what is recommended, whether it is taken, and what it earns."""

import time
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from needrate.models import Model
from needrate.registry.registry import Registry
from needrate.rollout.attribution import exact_key
from needrate.stream.monitor.earnings import (
    SHOWN_DAYS,
    Earnings,
    ListTotals,
    ShopTotals,
    read_earnings,
    read_shown,
)
from needrate.stream.monitor.plain_words import contenders, finding
from needrate.stream.monitor.standings import Standing, rollouts
from needrate.stream.monitor.status import Status, status

from .preview import LIST_NAMES
from .served import Served

_PRODUCTS_SHOWN = 10
_FEWEST_DAYS = 7
_ROLLOUTS_READ = 30
_REST_FACTOR = 20
"""Reading what was shown takes long in a large shop, so it then rests so many times as long."""


@dataclass(frozen=True)
class Range:
    """The products that lists have held. A product's variants count as one."""

    most_shown: list[tuple[str, float]]
    """Each one's title, and the share of lists that held it."""
    shown: int
    on_sale: int


class Overview:
    def __init__(self, registry: Registry, served: Served, currency: str) -> None:
        self._registry, self._served, self._currency = registry, served, currency
        self._range, self._read_again_at = Range([], 0, 0), 0.0

    def facts(self) -> dict[str, Any]:
        current, earnings = status(self._registry), read_earnings(self._registry, SHOWN_DAYS)
        lists, tests = ListTotals.of(earnings.rows), self._tests(current)
        by_placement = earnings.totals_by(lambda row: _name(row.placement))
        model, shop = self._served.now().model, ShopTotals.of(earnings.shop)
        if (began := time.monotonic()) >= self._read_again_at:
            self._range = self._read_range(model, lists.lists - shop.baseline_lists)
            self._read_again_at = began + _REST_FACTOR * (time.monotonic() - began)
        return {
            "status": current,
            "currency": self._currency,
            "days": SHOWN_DAYS,
            "tests": [(test, finding(test, self._currency), *contenders(test)) for test in tests],
            "has_baseline": any(test.baseline for test in tests),
            "lists": lists,
            "shop": shop,
            "placements": sorted(by_placement.items(), key=lambda entry: -entry[1].lists),
            "charts": _charts(earnings),
            "range": self._range,
        }

    def _tests(self, current: Status) -> list[Standing]:
        """The latest split, the holdout, or else the latest test against a baseline. Those that
        run come first.
        """
        listed = rollouts(self._registry, _ROLLOUTS_READ)
        splits = [each for each in listed if each.share is not None]
        tests: list[Standing] = [*splits[:1], *filter(None, [current.holdout])]
        if not any(test.baseline for test in tests):
            tests += [each for each in splits if each.baseline][:1]
        return sorted(tests, key=lambda test: bool(test.ended))

    def _read_range(self, model: Model, lists: int) -> Range:
        shown, catalogue = read_shown(self._registry), model.catalogue
        family, titles, on_sale = model.family, dict[str, str](), set[str]()
        for at, product in enumerate(catalogue.ids):
            titles.setdefault(key := exact_key(family(product)), catalogue.title(at))
            if catalogue.available is None or catalogue.available[at]:
                on_sale.add(key)
        most_shown = [
            (titles.get(key, key), min(count / max(lists, 1), 1))
            for key, count in shown.most_common(_PRODUCTS_SHOWN)
        ]
        return Range(most_shown, len(on_sale & shown.keys()), len(on_sale))


def _name(placement: str) -> str:
    return LIST_NAMES.get(placement, placement)


def _charts(earnings: Earnings) -> dict[str, Any]:
    """By figure, each placement's days."""
    totals = earnings.totals_by(lambda row: (_name(row.placement), row.day))
    first = min((day for _, day in totals), default=earnings.last_day)
    count = max((earnings.last_day - first).days + 1, _FEWEST_DAYS)
    days = [earnings.last_day - timedelta(days=ago) for ago in reversed(range(count))]
    placements, nothing = sorted({placement for placement, _ in totals}), ListTotals()
    return {
        figure: {
            "kind": "days",
            "days": [f"{day.day} {day:%b}" for day in days],
            "series": [
                [name, [getattr(totals.get((name, day), nothing), figure) for day in days]]
                for name in placements
            ],
        }
        for figure in ("clicks", "orders", "revenue")
    }
