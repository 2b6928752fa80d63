"""The choices as a part of a model: a `Chooser` that gives each customer's interest.

In every kind of list but `for_you` and `again`, a *lead* takes the place of popularity: sales, or
what the anchors suggest.
"""

from collections.abc import Sequence
from copy import copy
from typing import Any, Self

import numpy as np

from needrate.common.arrays import Floats, Integers, IntegerTable, Singles
from needrate.common.lookup import UNKNOWN
from needrate.common.ragged import starts_of
from needrate.models.document import Document
from needrate.models.experts.necessity import Preconditions
from needrate.recommend.actions import ActionColumns, Actions
from needrate.recommend.catalogue import Catalogue
from needrate.recommend.choosing import Cells, Request
from needrate.recommend.query import ANCHORED
from needrate.recommend.retrieval import PRODUCT_SECONDS
from needrate.recommend.why import Logits, no_credits

from .channels import Channels
from .choices import Choices, vector
from .interest import Weighed, Weighing, logits_of, weigh
from .logits import Lifts, Runs
from .sales import Sales
from .shelf import Shelf
from .surges import Surges
from .terms import cosines_with
from .traits import CONTEXTS
from .variants import Variants
from .visits import ALWAYS, NO_PAST, asked_by

MAIN = "for_you"

_BY_SALES = "trending", "bestsellers"
_OF_ANCHORS = Request(repeats=False)
_NO_PRODUCTS = np.zeros(0, np.intp)
_FEW = 10
_CELL_SECONDS = 1.5e-8
"""For each product. It takes less, but this bounds the memory of a slice's interests too."""


class Chooser:
    def __init__(self, document: Document, choices: Choices, catalogue: Catalogue) -> None:
        self.choices, self.satisfaction_power = choices, float(choices.satisfaction_power)
        self.sales, self.shelf = (
            Sales(choices),
            Shelf.of(choices, catalogue, np.arange(len(catalogue))),
        )
        column = document.products and document.products.parent_column
        self._variants = Variants.of(catalogue, column, self.sales.of_variants) if column else None
        by_term, mixes = self.shelf.by_term(), {MAIN: (choices, np.zeros(0))}
        mixes |= {kind: (choices.of_anchors(m), m.is_often) for kind, m in choices.lists.items()}
        self.weighings = {
            kind: Weighing(
                channels=Channels.of(mix, is_often > 0),
                by_term=by_term,
                experts=Preconditions.of(
                    document.attributes, [document.precondition(each.when) for each in mix.experts]
                ),
                lifts=Lifts.of(mix.experts, vector(mix.expert_weights, CONTEXTS)),
                surges=Surges(),
                is_bought_again=self.sales.is_bought_again,
                standings=self.sales.standings,
                gaps=np.array(choices.gaps, float),
                satisfying=document.ratings.satisfying(),
                longest=choices.longest,
                end=float(mix.end or -np.inf),
                **self._of_today(kind),
            )
            for kind, (mix, is_often) in mixes.items()
        }
        """By the kind of list whose mix it is."""
        self._most_neighbours = int(choices.neighbours.counts.max())
        self._matches = float((np.diff(by_term.starts) ** 2).sum() / len(catalogue))
        """How many terms an average product shares with all the others."""

    def _of_today(self, kind: str) -> dict[str, Any]:
        variants = self._variants
        return {
            "popularity": self.shelf.popularity[kind],
            "terms": self.shelf.terms,
            "heads": variants.heads if variants else _NO_PRODUCTS,
            "handicaps": variants.handicaps if variants else np.zeros(0, np.float32),
        }

    @property
    def heads(self) -> Integers | None:
        return self._variants.heads if self._variants else None

    @property
    def has_surges(self) -> bool:
        return len(self.weighings[MAIN].surges.products) > 0

    def updated(self, catalogue: Catalogue, listed: Integers) -> Self:
        """A copy for a catalogue that may differ at these positions, which rise."""
        if not len(listed):
            return self
        chooser: Self = copy(self)
        chooser.shelf, by_term = self.shelf.updated(catalogue, listed), self.weighings[MAIN].by_term
        chooser._variants = self._variants and self._variants.updated(catalogue, listed)
        by_term = by_term if chooser.shelf.terms is self.shelf.terms else chooser.shelf.by_term()
        chooser.weighings = {
            kind: weighing._replace(by_term=by_term, **chooser._of_today(kind))
            for kind, weighing in self.weighings.items()
        }
        return chooser

    def selling(self, products: Integers, shares: Floats) -> Self:
        """A copy for a time when these products have these shares of all purchases."""
        # What is expected is a product's share in training, or of a new visitor's interest.
        by_context, recent = self.shelf.popularity[MAIN].by_context, self.sales.recent[:-1]
        logits = (by_context[ALWAYS] + by_context[NO_PAST]).astype(np.float64)
        expected = np.exp(logits - logits.max())
        expected /= expected.sum()
        trained = expected[: len(recent)]
        np.maximum(trained, recent / max(recent.sum(), 1), out=trained)
        chooser: Self = copy(self)
        families = products if self.heads is None else self.heads[products]
        surges = Surges.of(families, shares, expected.clip(1e-12))
        chooser.weighings = self.weighings | {MAIN: self.weighings[MAIN]._replace(surges=surges)}
        return chooser

    def seconds(self, actions: int) -> float:
        links = min(actions * self._most_neighbours, len(self.choices.neighbours.products))
        links += int(min(actions * self._matches, len(self.shelf.terms.members)))
        return 1e-5 + 2e-6 * actions + 8 * PRODUCT_SECONDS * links + _CELL_SECONDS * len(self.shelf)

    def interests(
        self,
        levels: IntegerTable,
        actions: ActionColumns,
        nows: Floats,
        requests: Sequence[Request],
    ) -> "Interests":
        return Interests(self, MAIN, levels, actions, nows, requests)

    def likeness(self, product: int, others: Integers) -> Floats:
        """By their terms, or by being near neighbours. An UNKNOWN product is like none."""
        if self.heads is not None:
            product, others = self.heads[product], np.where(others < 0, others, self.heads[others])
        likeness = cosines_with(self.shelf.terms, product, others)
        similar = self.weighings.get("similar", self.weighings[MAIN]).channels
        run = slice(*similar.starts.take([product, product + 1], mode="clip"))
        if len(near := similar.neighbours[run]):
            count = len(self.choices.lists.get("similar", self.choices).channels)
            halves = similar.strengths[run, :count].view(np.float16)
            strengths, order = halves.mean(axis=1, dtype=np.float64), near.argsort()
            places = order.take(near.searchsorted(others, sorter=order), mode="clip")
            likeness = np.maximum(likeness, strengths[places] * (near[places] == others))
        return np.where(others < 0, 0, likeness.clip(0, 1))


class Interests:
    """Of a batch of customers, by the mix of one kind of list."""

    def __init__(
        self,
        chooser: Chooser,
        mix: str,
        levels: IntegerTable,
        actions: ActionColumns,
        nows: Floats,
        requests: Sequence[Request],
    ) -> None:
        self._shelf, self._mix, self._weighing = chooser.shelf, mix, chooser.weighings[mix]
        self._leads: list[tuple[Integers, Interests | Singles]] = []
        """The customers of each, and what it is."""
        for kind in {each.kind for each in requests}.intersection([*ANCHORED, *_BY_SALES]):
            led = np.array([at for at, each in enumerate(requests) if each.kind == kind])
            self._leads.append(
                (led, self._lead(chooser, levels[led], [requests[at] for at in led]))
            )
        tables = [
            lead.weighed.of_families
            if isinstance(lead, Interests)
            else np.tile(lead, (len(led), 1))
            for led, lead in self._leads
        ]
        leads = np.concatenate([np.empty((0, len(chooser.shelf)), np.float32), *tables])
        led = np.concatenate([_NO_PRODUCTS, *(led for led, _ in self._leads)])
        anchors = np.concatenate([each.anchors for each in requests])
        anchors = anchors if chooser.heads is None else chooser.heads[anchors]
        asked = (
            asked_by(requests),
            Runs(starts_of([len(each.anchors) for each in requests]), anchors),
        )
        self.weighed: Weighed = weigh(self._weighing, levels, actions, nows, *asked, led, leads)
        self.logs, self._starts = self.weighed.logs, self.weighed.left_out.starts.tolist()

    def _lead(
        self, chooser: Chooser, levels: IntegerTable, alike: list[Request]
    ) -> "Interests | Singles":
        if (kind := alike[0].kind) in _BY_SALES:
            return chooser.sales.lead(kind, self._weighing.surges, len(self._shelf))
        baskets, count = Actions.of_orders([each.anchors for each in alike]).columns, len(alike)
        asked = (
            np.full_like(levels, UNKNOWN),
            baskets,
            np.full(count, np.nan),
            [_OF_ANCHORS] * count,
        )
        return Interests(chooser, kind if kind in chooser.weighings else MAIN, *asked)

    def left_out(self, customer: int) -> Integers:
        return self.weighed.left_out.products[self._starts[customer] : self._starts[customer + 1]]

    def logs_of(self, owners: Integers, products: Integers, unlisted: Sequence[Cells]) -> Floats:
        logs: Floats = self.logs[owners, products].astype(np.float64)
        if unlisted:
            rows, shelf = products == UNKNOWN, self._shelf.described(unlisted)
            logs[rows] = self.logs_of_unlisted(owners[rows], np.arange(len(unlisted)), shelf)
        return logs

    def logs_of_unlisted(self, owners: Integers, places: Integers, shelf: Shelf) -> Floats:
        """A row has a product's place on the `shelf`."""
        by_context = shelf.popularity[self._mix].by_context.T[places]
        logits = (by_context * self.weighed.visits.contexts[owners]).sum(axis=1)
        for rows, led, lead in self._led(owners):
            logits[rows] = (
                lead.logs_of_unlisted(led, places[rows], shelf)
                if isinstance(lead, Interests)
                else 0
            )
        logits += self.logits_on(owners, places, shelf, 0).past.totals
        logs: Floats = logits - np.logaddexp(logits, self.weighed.totals[owners])
        return logs

    def logits(
        self, owners: Integers, products: Integers, unlisted: Sequence[Cells], most: int | None
    ) -> Logits:
        if most is None or most > _FEW:
            every = self, *(lead for _, lead in self._leads if isinstance(lead, Interests))
            longest = max(int(np.diff(each.weighed.past.starts).max()) for each in every)
            most = min(most or longest, longest)
        if not unlisted:
            return self.logits_on(owners, products, self._shelf, most)
        rows, shelf = products == UNKNOWN, self._shelf.described(unlisted)
        logits = self.logits_on(owners, np.where(rows, 0, products), self._shelf, most)
        _assign(logits, rows, self.logits_on(owners[rows], np.arange(len(unlisted)), shelf, most))
        return logits

    def logits_on(self, owners: Integers, products: Integers, shelf: Shelf, most: int) -> Logits:
        """The `products` are places on the `shelf`."""
        are_listed, heads = shelf is self._shelf, self._weighing.heads
        asked = owners, products, shelf.terms, shelf.popularity[self._mix], are_listed, most
        logits = logits_of(self._weighing, self.weighed, *asked)
        if self._leads:
            logits = logits._replace(anchors=no_credits(len(owners), most))
        for rows, led, lead in self._led(owners):
            some = products[rows]
            families = heads[some] if are_listed and len(heads) else some
            if isinstance(lead, Interests):
                of_lead = lead.logits_on(led, some, shelf, most)
                _assign(logits.anchors, rows, of_lead.past)
                popularity = of_lead.popularity
                popularity -= lead.handicaps(led, some, families) if are_listed else 0
            else:
                popularity = (lead[families] if are_listed else 0) - lead.mean(dtype=np.float64)
            handicaps = self.handicaps(owners[rows], some, families) if are_listed else 0
            logits.popularity[rows] = popularity + handicaps
        return logits

    def handicaps(self, owners: Integers, products: Integers, families: Integers) -> Singles:
        handicaps: Singles = (
            self.logs[owners, products] - self.weighed.of_families[owners, families]
        )
        return handicaps

    def _led(self, owners: Integers) -> list[tuple[Integers, Integers, "Interests | Singles"]]:
        """For each lead: its rows, their customers' positions among its own, and what it is."""
        found = [(np.flatnonzero(np.isin(owners, led)), led, lead) for led, lead in self._leads]
        return [(rows, led.searchsorted(owners[rows]), lead) for rows, led, lead in found]


def _assign(whole: Any, rows: Any, part: Any) -> None:
    """In each array of a record."""
    for target, source in zip(whole, part, strict=True):
        if isinstance(target, tuple):
            _assign(target, rows, source)
        else:
            target[rows] = source
