"""The choices as a part of a model: a `Chooser` that gives each customer's interest.

A product's logit is its popularity, plus what the necessary experts, the customer's own dealings
with it and each channel add. Interest is the softmax of the logits.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.kinds import CART, DISLIKE, RETURN
from needrate.models.document import Document
from needrate.models.experts.matching import Matcher
from needrate.recommend import choosing
from needrate.recommend.actions import Actions
from needrate.recommend.catalogue import Catalogue
from needrate.recommend.choosing import Cells, Request
from needrate.recommend.query import ANCHORED
from needrate.recommend.why import Deed, Logits, Standings

from .choices import LEAST_REPEAT_RATE, Choices, vector
from .leads import PERSONAL_SHARES, BySales, Lead
from .past import GOOD_RATING, POOR_RATING, PURCHASES, RECENCIES, REGRETS, ROLES, Past
from .shelf import Shelf
from .surges import Surges
from .terms import Terms
from .traits import CONTEXTS, GAINS, OWN, length_of, own_features
from .variants import VariantInterest, Variants

_LEAST_DUE = 0.05
_KEPT_FOR_A_RETURN = 4
"""So many purchases that stood make up for one that was returned."""
_DEEDS = (
    ([CART], Deed.CARTED),
    (PURCHASES, Deed.BOUGHT),
    ([GOOD_RATING], Deed.LIKED),
    (REGRETS, Deed.REGRETTED),
)
"""The more telling come later."""


class Chooser:
    def __init__(self, document: Document, choices: Choices, shelf: Shelf) -> None:
        self.choices, self.satisfaction_power = choices, choices.satisfaction_power
        self.shelf, self.surges = shelf, Surges()
        of_anchors = {kind: choices.of_anchors(mix) for kind, mix in choices.lists.items()}
        self._anchored: dict[str, Chooser] = {
            kind: Chooser(document, each, shelf.weighed_by(each))
            for kind, each in of_anchors.items()
        }
        channels, neighbours = choices.channels, choices.neighbours
        self.neighbours = neighbours.products.astype(np.int32)
        by_channel = neighbours.strengths.reshape(-1, len(channels)).T
        self.strengths = by_channel.astype(np.float32, order="C")
        """Shape (channels, neighbours)."""
        self.starts = np.append(0, neighbours.counts.cumsum()).astype(np.intp)
        self._most_neighbours = int(neighbours.counts.max())
        self.weights, self.words, self.itself = np.array(
            [(channel.weight, channel.words, channel.itself) for channel in channels]
        ).T[:, :, None]
        """Shape (channels, 1), as is each of the GAINS."""
        self.gains = np.array([vector(channel.gains, GAINS) for channel in channels]).T[:, :, None]
        recencies = np.array([vector(channel.recencies, RECENCIES) for channel in channels]).T
        roles = np.array([vector(each.roles or choices.roles, ROLES) for each in channels]).T
        self.by_role_and_recency = roles[:, None] * recencies
        self.own = vector(choices.own, OWN)
        self.expert_weights = vector(choices.expert_weights, CONTEXTS)
        self.lifts = [
            (expert.products.astype(np.intp), expert.lifts.astype(np.float64))
            for expert in choices.experts
        ]
        self.whens = [document.describe(expert.when) for expert in choices.experts]
        preconditions = [document.precondition(expert.when) for expert in choices.experts]
        self._matcher = Matcher(document.attributes, preconditions) if preconditions else None
        self._satisfying = document.ratings.satisfying()
        self._parent_column = document.products and document.products.parent_column
        self._variants: Variants | None = None
        self.heads: Integers | None = None
        self.standings = Standings(self.shelf.sales, choices.end)

    @classmethod
    def of(cls, document: Document, choices: Choices, catalogue: Catalogue) -> Self:
        chooser = cls(document, choices, Shelf.of(choices, catalogue))
        chooser._find_variants(catalogue)
        return chooser

    def _find_variants(self, catalogue: Catalogue) -> None:
        if column := self._parent_column:
            sales = self.shelf.sales
            self._variants = Variants.of(catalogue, column, sales["variant"])
            self.heads = self._variants.heads
            self.standings = Standings(sales, self.choices.end, self.heads)

    def updated(self, catalogue: Catalogue, listed: Integers) -> Self:
        """A copy for a catalogue that may differ at these positions."""
        chooser: Self = copy(self)
        chooser.shelf = self.shelf.updated(catalogue, listed)
        if chooser.shelf is not self.shelf:
            chooser._find_variants(catalogue)
            chooser._anchored = {kind: copy(each) for kind, each in self._anchored.items()}
            for each in chooser._anchored.values():
                each.shelf = chooser.shelf.weighed_by(each.choices)
        return chooser

    def selling(self, products: Integers, shares: Floats) -> Self:
        """A copy for a time when these products have these shares of all purchases."""
        chooser: Self = copy(self)
        families = products if self.heads is None else self.heads[products]
        chooser.surges = Surges.of(families, shares, self.shelf.expected_shares)
        return chooser

    def seconds(self, actions: Integers) -> Floats:
        shelf, terms = self.shelf, self.shelf.terms
        links = np.minimum(actions * self._most_neighbours, len(self.neighbours))
        links = links + np.minimum(actions * terms.mean_matches, len(terms.terms))
        by_product = 1.2e-8 * len(shelf) + 1.2e-7 * np.minimum(links, len(shelf))
        seconds: Floats = 3e-4 + 8e-6 * actions + 6e-8 * links + by_product
        return seconds

    def interests(
        self, levels: Integers, actions: Actions, nows: Floats, requests: Sequence[Request]
    ) -> Sequence[choosing.Interest]:
        if not (variants := self._variants):
            return self._interests(levels, actions, nows, requests)
        pooled = [
            each._replace(anchors=np.unique(variants.heads[each.anchors])) for each in requests
        ]
        families = self._interests(levels, variants.pooled(actions), nows, pooled)
        pasts = np.split(actions.products, actions.counts.cumsum()[:-1])
        return [
            VariantInterest(variants, family, past, request.anchors)
            for family, past, request in zip(families, pasts, requests, strict=True)
        ]

    def _interests(
        self, levels: Integers, actions: Actions, nows: Floats, requests: Sequence[Request]
    ) -> list["Interest"]:
        pasts = Past.of(actions, nows, np.array(self.choices.gaps), self._satisfying)
        experts = [np.zeros(0, np.intp)] * len(levels)
        if self._matcher:
            pairs = self._matcher.necessary(levels)
            experts = np.split(pairs.experts, pairs.rows.searchsorted(np.arange(1, len(levels))))
        each = zip(pasts.split(len(levels)), experts, nows.tolist(), requests, strict=True)
        return [Interest(self, *customer, self._lead(customer[-1])) for customer in each]

    def likeness(self, product: int, others: Integers) -> Floats:
        """By their terms, or by being near neighbours. An UNKNOWN product is like none."""
        if self.heads is not None:
            product, others = self.heads[product], np.where(others < 0, others, self.heads[others])
        terms, similar = self.shelf.terms, self._anchored.get("similar", self)
        likeness = terms.take(others).cosines(terms.take(np.array([product])))[:, 0]
        run = similar.run_of(product)
        if len(near := similar.neighbours[run]):
            strengths, order = similar.strengths[:, run].mean(axis=0), near.argsort()
            places = order.take(near.searchsorted(others, sorter=order), mode="clip")
            likeness = np.maximum(likeness, strengths[places] * (near[places] == others))
        return np.where(others < 0, 0, likeness.clip(0, 1))

    def run_of(self, product: int) -> slice:
        """Its neighbours' places. A product that came after training has none."""
        return slice(*self.starts.take([product, product + 1], mode="clip"))

    def is_often(self, products: Integers, anchors: Integers) -> Flags | None:
        """Shape (products, anchors): whether they often shared an order."""
        if not (mix := self.choices.lists.get("together")) or not len(mix.is_often):
            return None
        runs = map(self._anchored["together"].run_of, anchors.tolist())
        often = (mix.neighbours.products[run][mix.is_often[run] > 0] for run in runs)
        return (
            np.array([np.isin(products, each) for each in often], bool)
            .reshape(len(anchors), len(products))
            .T
        )

    def _lead(self, request: Request) -> Lead | None:
        if request.kind not in PERSONAL_SHARES:
            return None
        if request.kind not in ANCHORED:
            return BySales.of(self.shelf, request.kind == "trending", self.surges)
        basket, now = Actions.of_order(request.anchors), np.full(1, np.nan)
        past = Past.of(basket, now, np.array(self.choices.gaps), self._satisfying)
        chooser = self._anchored.get(request.kind, self)
        return Interest(chooser, past, request.anchors[:0], np.nan, Request(repeats=False), None)


class Interest:
    """One customer's."""

    def __init__(
        self,
        chooser: Chooser,
        past: Past,
        experts: Integers,
        now: float,
        request: Request,
        lead: Lead | None,
    ) -> None:
        """A `lead` takes the place of popularity."""
        self._chooser, self._past, self._experts = chooser, past, experts.tolist()
        self._kind, self._lead = request.kind, lead
        self._length = length = float(length_of(len(past), chooser.choices.longest))
        self._contexts = np.array([1, length, not length, now < (chooser.choices.end or -np.inf)])
        self._share = 0 if request.is_baseline else PERSONAL_SHARES.get(request.kind, 1)
        self._channel_weights = self._share * chooser.weights
        self._expert_weight = self._share * float(chooser.expert_weights @ self._contexts)
        logits = lead.logs.copy() if lead else chooser.shelf.popularity(self._contexts)
        self._average = logits.mean()
        for products, lifts in map(chooser.lifts.__getitem__, self._experts):
            logits[products] += self._expert_weight * lifts
        if len(past):
            self._add_past(logits)
        self.left_out = self._left_out(request)
        if chooser.heads is not None:  # A family counts once.
            logits[chooser.heads != np.arange(len(logits))] = -np.inf
        self._surges = chooser.surges
        if self._surges and request.kind == "for_you":
            self._surges = self._surges.for_customer(logits)
            logits[self._surges.products] += self._surges.lifts
        kept, logits[self.left_out] = logits[self.left_out], -np.inf
        kept = np.maximum(kept, -1e300)
        top = logits.max()
        self._total = top + np.log(np.exp(logits - top).sum()) if top > -np.inf else top
        logits -= self._total if top > -np.inf else 0
        logits[self.left_out] = kept - np.logaddexp(kept, self._total)
        self.logs = logits
        """By product. One that is left out has the interest that it would if it alone were not."""

    def _left_out(self, request: Request) -> Integers:
        past, left_out = self._past, self._past.products
        if request.kind == "again":
            is_left_out = np.ones(len(self._chooser.shelf), bool)
            is_left_out[past.products] = ~past.has(PURCHASES) | self._is_left_out(None)
            left_out = np.flatnonzero(is_left_out)
        elif len(past):
            left_out = past.products[self._is_left_out(request.repeats)]
        return np.union1d(left_out, request.anchors) if len(request.anchors) else left_out

    def _is_left_out(self, repeats: bool | None) -> Flags:
        past = self._past
        if repeats:
            return past.has([DISLIKE])
        is_bought, is_regretted = past.has(PURCHASES), past.has(REGRETS)
        if repeats is not None:
            return is_bought | is_regretted
        is_bought_again = (
            self._chooser.shelf.sales["repeat rate"][past.products] >= LEAST_REPEAT_RATE
        )
        counts = past.weights[:, :, 0]
        is_rejected = past.has([DISLIKE, POOR_RATING])
        is_rejected |= _KEPT_FOR_A_RETURN * counts[:, RETURN] > counts[:, PURCHASES].sum(axis=1)
        return np.where(is_bought, ~is_bought_again | is_rejected, is_regretted)

    def _add_past(self, logits: Floats) -> None:
        chooser, past, shelf = self._chooser, self._past, self._chooser.shelf
        weights = np.einsum("prt,rtc->cp", past.damped(), chooser.by_role_and_recency)
        self._weights = weights * np.exp(chooser.gains[0] + self._length * chooser.gains[1])
        """Shape (channels, past products)."""
        self._terms = terms = shelf.terms.take(past.products)
        has_terms = np.bincount(terms.owners, terms.weights, len(past)) > 0
        self._itself = chooser.itself - has_terms * chooser.words
        """Less what a product's cosine with itself adds."""
        # A product that came after training has no neighbours.
        starts, ends = (chooser.starts.take(past.products + end, mode="clip") for end in (0, 1))
        runs, counts = list(map(slice, starts.tolist(), ends.tolist())), ends - starts
        self._neighbours = np.concatenate([chooser.neighbours[run] for run in runs], dtype=np.intp)
        self._ends, self._shifts = counts.cumsum(), ends - counts.cumsum()
        """By past product: where its `_neighbours` end, and how much later the chooser's do."""

        alike, by_words = self._by_words(shelf.terms)
        is_reached = np.zeros(len(shelf), bool)
        is_reached[self._neighbours] = is_reached[alike] = is_reached[past.products] = True
        products, slots = np.flatnonzero(is_reached), np.empty(len(shelf), np.intp)
        slots[products] = np.arange(len(products))
        near, alike, seen = map(slots.take, (self._neighbours, alike, past.products))
        strengths = np.concatenate([chooser.strengths[:, run] for run in runs], axis=1)
        sums = np.zeros((len(weights), len(products)))
        for channel, parts in enumerate(by_words):
            sums[channel] = np.bincount(alike, parts, len(products))
            parts = self._weights[channel].repeat(counts)
            parts *= strengths[channel]
            sums[channel] += np.bincount(near, parts, len(products))
        sums[:, seen] += self._weights * self._itself
        sums[:, seen] *= np.exp(chooser.gains[-1])
        sums *= shelf.gains.take(products, axis=1)
        logits[products] += (np.arcsinh(sums, out=sums) * self._channel_weights).sum(axis=0)

        lengths, intervals = np.full(len(past), self._length), shelf.sales["interval"]
        features = own_features(
            past, lengths, shelf.traits[past.products], intervals[past.products]
        )
        self._by_own_past = self._share * (features * chooser.own).sum(axis=1)
        if self._kind == "again":  # What was bought since it was last due must wait.
            waited = (past.ages + 1) / (intervals[past.products] + 1)
            self._by_own_past += np.log(waited.clip(_LEAST_DUE, 1))
        logits[past.products] += self._by_own_past

    def _by_words(self, terms: Terms) -> tuple[Integers, Iterator[Floats]]:
        """A product of `terms` for each term that it shares with the past, and what that adds to
        each channel's sum. The channels come in turn, since there may be millions of matches.
        """
        past = self._terms
        distinct, which = np.unique(past.terms, return_inverse=True)
        matches, products, shares = terms.having(distinct)
        by_channel = (self._weights * self._chooser.words)[:, past.owners] * past.weights
        return products, (np.bincount(which, parts).take(matches) * shares for parts in by_channel)

    def logits(self, products: Integers) -> Logits:
        """The parts of the `logs` of these products, which must be distinct."""
        chooser, past, shelf = self._chooser, self._past, self._chooser.shelf
        by_past = np.zeros((len(products), 0))
        if len(past):
            strengths = shelf.terms.take(products).cosines(self._terms) * chooser.words[:, None]
            is_asked, order = np.zeros(len(shelf), bool), products.argsort()
            is_asked[products] = True
            found = np.flatnonzero(is_asked.take(self._neighbours))
            rows = order[products.searchsorted(self._neighbours[found], sorter=order)]
            earlier = self._ends.searchsorted(found, "right")
            listed = chooser.strengths[:, found + self._shifts[earlier]].astype(np.float64)
            np.add.at(strengths, (slice(None), rows, earlier), listed)  # type: ignore[arg-type]
            seen, earlier = np.nonzero(products[:, None] == past.products)
            strengths[:, seen, earlier] += self._itself[:, earlier]
            gains = shelf.gains[:, products]
            gains[:, seen] *= np.exp(chooser.gains[-1])
            by_past = self._shared_out(strengths, gains)
            by_past[seen, earlier] += self._by_own_past[earlier]
        lifts = np.zeros((len(products), len(self._experts)))
        for column, at in zip(lifts.T, self._experts, strict=True):
            lifted, values = chooser.lifts[at]
            rows, places = np.nonzero(products[:, None] == lifted)
            column[rows] = values[places]
        popularity = shelf.popularity(self._contexts, products)
        surges = None
        if self._surges and self._kind in ("for_you", "trending"):
            popularity += (surges := self._surges.lifts_of(products))
        logits = self._logits(self.logs[products], by_past, lifts, popularity, surges)
        if not self._lead:
            return logits
        lead = self._lead.logits(products)
        is_often = chooser.is_often(products, lead.past) if self._kind == "together" else None
        return replace(logits, popularity=lead.popularity, anchors=lead, is_often=is_often)

    def logs_of_unlisted(self, cells: Sequence[Cells]) -> Floats:
        """For products that the catalogue lacks, as if each alone were added to it."""
        return self._logs_of(self._chooser.shelf.described(cells), cells)

    def logits_of_unlisted(self, cells: Sequence[Cells]) -> Logits:
        shelf, by_past = self._chooser.shelf.described(cells), np.zeros((len(cells), 0))
        if len(self._past):
            strengths = shelf.terms.cosines(self._terms) * self._chooser.words[:, None]
            by_past = self._shared_out(strengths, shelf.gains)
        lifts = np.zeros((len(cells), len(self._experts)))
        popularity = shelf.popularity(self._contexts)
        logits = self._logits(self._logs_of(shelf, cells), by_past, lifts, popularity)
        if not self._lead:
            return logits
        lead = self._lead.logits_of_unlisted(cells)
        return replace(logits, popularity=lead.popularity, anchors=lead)

    def _logs_of(self, unlisted: Shelf, cells: Sequence[Cells]) -> Floats:
        lead = self._lead
        logits = lead.logs_of_unlisted(cells) if lead else unlisted.popularity(self._contexts)
        if len(self._past):
            alike, by_words = self._by_words(unlisted.terms)
            sums = np.array([np.bincount(alike, parts, len(unlisted)) for parts in by_words])
            logits += (np.arcsinh(sums * unlisted.gains) * self._channel_weights).sum(axis=0)
        logs: Floats = logits - np.logaddexp(logits, self._total)
        return logs

    def _shared_out(self, strengths: Floats, gains: Floats) -> Floats:
        """Each channel's effect goes to the past products by their parts in its sum.

        From shape (channels, products, past products), which it overwrites, to the last two.
        """
        strengths *= self._weights[:, None]
        sums = strengths.sum(axis=2) * gains
        slopes = np.divide(np.arcsinh(sums), sums, out=np.ones_like(sums), where=sums != 0)
        strengths *= (slopes * gains * self._channel_weights)[:, :, None]
        effects: Floats = strengths.sum(axis=0)
        return effects

    def _logits(
        self,
        logs: Floats,
        by_past: Floats,
        lifts: Floats,
        popularity: Floats,
        surges: Floats | None = None,
    ) -> Logits:
        past = self._past.products, self._deeds, self._past.ratings, by_past
        experts = [self._chooser.whens[at] for at in self._experts], lifts, self._expert_weight
        return Logits(logs, *past, *experts, popularity - self._average, self._kind, surges=surges)

    @cached_property
    def _deeds(self) -> Integers:
        deeds = np.full(len(self._past), Deed.VIEWED.value)
        for roles, deed in _DEEDS:
            deeds[self._past.has(roles)] = deed
        return deeds
