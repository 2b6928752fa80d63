"""Joins each rating to the visit that preceded it, to make a table for training."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from needrate.common.values import canonical, to_text
from needrate.events.decoding.mapping import FieldMapping
from needrate.events.interactions import Interaction
from needrate.events.types import EnrichedEvent, ProfileEvent
from needrate.models import Model
from needrate.recommend.catalogue import id_of
from needrate.rollout.attribution import (
    CLOCK_SKEW_MS,
    NO_PRODUCT,
    Order,
    Reaction,
    Visit,
    fill_products,
    join,
)

from .rows import FindProducts, Row, RowWriter, Scored

_LAST_OFFSET = 1 << 63
_NO_PROFILE = Scored({}, "", {})


@dataclass(frozen=True)
class Collected:
    columns: list[str]
    rows: list[Row]
    left_out: Counter[str]
    """How many ratings, by the reason."""
    ids: list[str]
    """The customer and product columns."""
    notes: list[str]
    activity: list[tuple[Interaction, Row]] = field(default_factory=list)
    """All but the ratings, each with its customer's profile at the time, if it is a purchase."""

    def remarks(self, what: str = "Ratings") -> list[str]:
        counts = self.left_out.most_common()
        return [*(f"{what} left out: {count:,} {reason}" for reason, count in counts), *self.notes]


class TableBuilder:
    """Takes all the ratings first, so that it need keep only the visits of customers who rated."""

    def __init__(
        self,
        model: Model,
        ratings: Iterable[Interaction],
        mapping: FieldMapping | None = None,
        find_products: FindProducts | None = None,
    ) -> None:
        self._catalogue = model.catalogue
        self._rows = RowWriter(model, mapping or FieldMapping(), find_products)
        self._ratings: dict[str, list[Reaction[Interaction]]] = defaultdict(list)
        self._rated_products: dict[str, set[str]] = defaultdict(set)
        self._visits: dict[str, list[Visit[Scored]]] = defaultdict(list)
        self._shown: dict[str, list[Visit[Scored]]] = defaultdict(list)
        """Visits that a remembering worker wrote down, each about the products that it showed."""
        for rated in sorted(ratings, key=attrgetter("time", "offset", "customer")):
            order = rated.time, rated.offset, canonical(rated.rating)
            product = self._id(rated.product)
            self._ratings[rated.customer].append(Reaction(order, product, rated))
            self._rated_products[rated.customer].add(product)

    def add_visit(self, customer: str, order: Order, event: ProfileEvent[Any]) -> None:
        if not self._may_be_rated(customer, order):
            return
        cells = self._rows.cells(event.profile, getattr(event, "copied", None))
        asked = self._asked_about(event, cells)
        if asked == {} and self._catalogue:
            return  # An empty list shows the customer nothing to rate.
        products, only = (None, "") if asked is None else self._about(customer, asked)
        offers = {
            name: offer
            for offer in event.products or ()
            if isinstance(offer, dict)
            and (name := self._id(id_of(offer, self._catalogue.column))) in (products or ())
        }
        self._visits[customer].append(Visit(order, products, Scored(cells, only, offers)))

    def add_degraded(self, customer: str, order: Order, shown: Collection[str]) -> None:
        """An answer without the stored profile. A rating of it must not join an older visit."""
        if not self._may_be_rated(customer, order):
            return
        products, only = self._about(customer, {self._id(name): name for name in shown})
        order = order[0], _LAST_OFFSET + 1, *order[1:]
        self._shown[customer].append(Visit(order, products, _NO_PROFILE))
        self._visits[customer].append(Visit(order, products if only else None, _NO_PROFILE))

    def add_enriched(self, order: Order, event: EnrichedEvent) -> None:
        if not self._may_be_rated(customer := event.customer_id, order):
            return
        cells = self._rows.cells(event.profile, event.context)
        shown = {self._id(name): name for name in event.products}
        products, only = self._about(customer, shown)
        offers = {name: event.products[shown[name]] for name in products if name in shown}
        chances = {self._id(name): chance for name, chance in (event.propensities or {}).items()}
        scored = Scored(cells, only, offers, order[0], chances, self._id(event.explored or ""))
        # In a tie, it comes after the profile event that it was made from.
        order = order[0], _LAST_OFFSET, *order[1:]
        if shown:
            self._shown[customer].append(Visit(order, products, scored))
        is_open = event.is_ranking and not cells.get(self._catalogue.column or "")
        if is_open or shown or not self._catalogue:
            self._visits[customer].append(Visit(order, None if is_open else products, scored))

    def build(self, needs_visits: bool = True) -> Collected:
        """Without `needs_visits`, a rating that has none gets a row with no profile."""
        rows, left_out = [], Counter[str]()
        for customer, ratings in self._ratings.items():
            joined = self._joined(customer, ratings)
            left_out["repeated, or changed by a later one"] += len(ratings) - len(joined)
            for visit, rating in joined:
                is_degraded = visit is not None and visit.event is _NO_PROFILE
                if (visit is None or is_degraded) and not needs_visits and rating.event.product:
                    rows.append(self._rows.row(_NO_PROFILE, rating.event, rating.product))
                elif is_degraded:
                    left_out["after a degraded answer, whose profile is unknown"] += 1
                elif visit is None:
                    left_out["with no earlier profile of that customer for that product"] += 1
                elif self._catalogue and not rating.product:
                    left_out["with no product"] += 1
                else:
                    product = self._id(
                        rating.event.product or visit.event.product or rating.product
                    )
                    rows.append(self._rows.row(visit.event, rating.event, product))
        columns = self._rows.columns()
        notes = [f"{count:,} {what}" for what, count in self._rows.counts.items() if count]
        return Collected(columns, rows, +left_out, self._rows.ids, notes)

    def _joined(
        self, customer: str, ratings: list[Reaction[Interaction]]
    ) -> list[tuple[Visit[Scored] | None, Reaction[Interaction]]]:
        """A visit that showed the product wins over a later ranking that did not."""
        visits, shown = self._visits[customer], self._shown[customer]
        joined = join(shown, fill_products(visits, ratings), skew_ms=0)
        rest = [rating for visit, rating in joined if visit is None]
        return [*(pair for pair in joined if pair[0]), *join(visits, rest)]

    def _may_be_rated(self, customer: str, order: Order) -> bool:
        ratings = self._ratings.get(customer)
        return bool(ratings and order[0] <= ratings[-1].event.time + CLOCK_SKEW_MS)

    def _about(self, customer: str, asked: dict[str, str]) -> tuple[Collection[str], str]:
        """A visit's products, and the name of its only one."""
        if len(asked) == 1:
            return tuple(asked), next(iter(asked.values()))
        # A list may hold thousands, and only the rated ones matter. NO_PRODUCT stands for the
        # rest, so that the visit is still not about exactly one.
        return {NO_PRODUCT, *asked.keys() & self._rated_products[customer]}, ""

    def _id(self, product: str) -> str:
        """As the catalogue spells it. A model with no products can't say which spellings agree."""
        return self._catalogue.spelling(product) if self._catalogue else canonical(product)

    def _asked_about(self, event: ProfileEvent[Any], cells: Row) -> dict[str, str] | None:
        """The products' names, by their ids. None if it could be any product."""
        if named := to_text(event.product):
            return {self._id(named): named}
        if event.products is not None:
            names = (id_of(product, self._catalogue.column) for product in event.products)
            return {self._id(name): name for name in names if name}
        if named := cells.get(self._catalogue.column or "", ""):
            return {self._id(named): named}
        return None
