"""The choices as a part of a model: a `Chooser` that gives each customer's interest.

A product's logit is its popularity, plus what the necessary experts, the customer's own dealings
with it and each channel add. Interest is the softmax of the logits.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.kinds import CART, DISLIKE, VIEW
from needrate.common.ragged import ragged
from needrate.models.document import Document
from needrate.models.experts.matching import Matcher
from needrate.recommend.actions import Actions
from needrate.recommend.catalogue import Catalogue
from needrate.recommend.why import Deed, Logits, Standings

from .choices import Choices, vector
from .past import GOOD_RATING, PURCHASES, RECENCIES, REGRETS, ROLES, Past
from .shelf import Shelf
from .traits import CONTEXTS, GAINS, OWN, length_of, own_features

LEAST_REPEAT_RATE = 0.05
"""A product is bought again if this share of its buyers come back to it."""


class Chooser:
    def __init__(self, document: Document, choices: Choices, catalogue: Catalogue) -> None:
        self.choices, self.satisfaction_power = choices, choices.satisfaction_power
        self.shelf = Shelf.of(choices, catalogue)
        channels, neighbours = choices.channels, choices.neighbours
        self.neighbours = neighbours.products.astype(np.int32)
        self.strengths = neighbours.strengths.astype(np.float32).reshape(-1, len(channels))
        self.starts = np.append(0, neighbours.counts.cumsum()).astype(np.intp)
        self.weights, self.words, self.itself = np.array(
            [(channel.weight, channel.words, channel.itself) for channel in channels]
        ).T
        self.gains = np.array([vector(channel.gains, GAINS) for channel in channels]).T
        recencies = np.array([vector(channel.recencies, RECENCIES) for channel in channels]).T
        roles = np.array([vector(each.roles or choices.roles, ROLES) for each in channels]).T
        self.by_role_and_recency = roles[:, None] * recencies
        self.own = vector(choices.own, OWN)
        self.expert_weights = vector(choices.expert_weights, CONTEXTS)
        self.whens = [document.describe(expert.when) for expert in choices.experts]
        preconditions = [document.precondition(expert.when) for expert in choices.experts]
        self._matcher = Matcher(document.attributes, preconditions) if preconditions else None
        self._satisfying = document.ratings.satisfying()
        self.standings = Standings(self.shelf.sales, choices.end)

    def updated(self, catalogue: Catalogue, changed: Integers) -> Self:
        """A copy for a catalogue that differs at these positions."""
        if not len(changed):
            return self
        chooser: Self = copy(self)
        chooser.shelf = self.shelf.updated(catalogue, changed)
        return chooser

    def seconds(self, actions: Floats) -> Floats:
        return 5e-4 + 2e-5 * actions + 1e-8 * len(self.shelf)

    def interests(
        self, levels: Integers, actions: Actions, nows: Floats, repeats: Sequence[bool | None]
    ) -> list["Interest"]:
        pasts = Past.of(actions, nows, np.array(self.choices.gaps), self._satisfying)
        experts = [np.zeros(0, np.intp)] * len(levels)
        if self._matcher:
            pairs = self._matcher.necessary(levels)
            experts = np.split(pairs.experts, pairs.rows.searchsorted(np.arange(1, len(levels))))
        each = zip(pasts.split(len(levels)), experts, repeats, strict=True)
        return [Interest(self, *customer) for customer in each]


class Interest:
    """One customer's."""

    def __init__(
        self, chooser: Chooser, past: Past, experts: Integers, repeats: bool | None
    ) -> None:
        self._chooser, self._past, self._experts = chooser, past, experts
        self._length = length = float(length_of(len(past), chooser.choices.longest))
        self._expert_weight = chooser.expert_weights @ (1, length, not length)
        logits = chooser.shelf.popularity(length).copy()
        self._average = logits.mean()
        for at in experts.tolist():
            expert = chooser.choices.experts[at]
            logits[expert.products] += self._expert_weight * expert.lifts.astype(np.float64)
        self.left_out = past.products
        if len(past):
            self._add_past(logits)
            self.left_out = past.products[self._is_left_out(repeats)]
        kept, logits[self.left_out] = logits[self.left_out], -np.inf
        top = logits.max()
        self._total = top + np.log(np.exp(logits - top).sum()) if top > -np.inf else top
        logits -= self._total if top > -np.inf else 0
        logits[self.left_out] = kept - np.logaddexp(kept, self._total)
        self.logs = logits
        """By product. One that is left out has the interest that it would if it alone were not."""

    def _is_left_out(self, repeats: bool | None) -> Flags:
        past = self._past
        if repeats:
            return past.has([DISLIKE])
        is_bought, is_regretted = past.has(PURCHASES), past.has(REGRETS)
        if repeats is not None:
            return is_bought | is_regretted
        is_used_up = self._chooser.shelf.sales["repeat rate"][past.products] >= LEAST_REPEAT_RATE
        return np.where(is_bought, ~is_used_up | past.has(REGRETS[1:]), is_regretted)

    def _add_past(self, logits: Floats) -> None:
        chooser, past, shelf = self._chooser, self._past, self._chooser.shelf
        weights = np.einsum("prt,rtc->pc", past.damped(), chooser.by_role_and_recency)
        self._weights = weights * np.exp(chooser.gains[0] + self._length * chooser.gains[1])
        """Shape (past products, channels)."""
        # A product that came after training has no neighbours.
        starts, ends = (chooser.starts.take(past.products + end, mode="clip") for end in (0, 1))
        self._rows, self._places = ragged(starts, ends - starts)
        self._terms = terms = shelf.terms.take(past.products)
        has_terms = np.bincount(terms.owners, terms.weights, len(past)) > 0
        self._itself = chooser.itself - np.outer(has_terms, chooser.words)

        distinct, which = np.unique(terms.terms, return_inverse=True)
        by_term = np.zeros((len(distinct), len(chooser.words)))
        np.add.at(by_term, which, self._weights[terms.owners] * terms.weights[:, None])
        matches, alike, shares = shelf.terms.having(distinct)
        reached = np.concatenate([chooser.neighbours[self._places], alike, past.products])
        is_reached = np.zeros(len(shelf), bool)
        is_reached[reached] = True
        products, slots = np.flatnonzero(is_reached), np.empty(len(shelf), np.intp)
        slots[products] = np.arange(len(products))
        parts = np.concatenate(
            [
                self._weights.take(self._rows, 0) * chooser.strengths.take(self._places, 0),
                (by_term * chooser.words).take(matches, 0) * shares[:, None],
                self._weights * self._itself,
            ]
        )
        cells = slots[reached]
        sums = np.array([np.bincount(cells, part, len(products)) for part in parts.T]).T
        sums *= shelf.gains.take(products, 0)
        sums[slots[past.products]] *= np.exp(chooser.gains[-1])
        logits[products] += (np.arcsinh(sums) * chooser.weights).sum(axis=1)

        lengths, intervals = np.full(len(past), self._length), shelf.sales["interval"]
        own = own_features(past, lengths, shelf.traits[past.products], intervals[past.products])
        self._own = (own * chooser.own).sum(axis=1)
        logits[past.products] += self._own

    def logits(self, products: Integers) -> Logits:
        """The parts of the `logs` of these products, which must be distinct."""
        chooser, past, shelf = self._chooser, self._past, self._chooser.shelf
        by_past = np.zeros((len(products), 0))
        if len(past):
            cosines = shelf.terms.take(products).cosines(self._terms)
            strengths = cosines[:, :, None] * chooser.words
            slots = np.full(len(shelf), -1, np.int32)
            slots[products] = np.arange(len(products))
            found = np.flatnonzero((reached := slots[chooser.neighbours[self._places]]) >= 0)
            strengths[reached[found], self._rows[found]] += chooser.strengths[self._places[found]]
            seen, rows = np.nonzero(products[:, None] == past.products)
            strengths[seen, rows] += self._itself[rows]
            gains = shelf.gains[products]
            gains[seen] *= np.exp(chooser.gains[-1])
            by_past = self._shared_out(strengths, gains)
            by_past[seen, rows] += self._own[rows]
        by_expert = np.zeros((len(products), len(self._experts)))
        for column, at in zip(by_expert.T, self._experts.tolist(), strict=True):
            expert = chooser.choices.experts[at]
            rows, places = np.nonzero(products[:, None] == expert.products)
            column[rows] = self._expert_weight * expert.lifts[places].astype(np.float64)
        popularity = shelf.popularity(self._length)[products] - self._average
        return self._logits(self.logs[products], by_past, by_expert, popularity)

    def logits_of_unlisted(self, cells: Sequence[Mapping[str, str]]) -> Logits:
        """For products that the catalogue lacks, as if each alone were added to it."""
        shelf, by_past = self._chooser.shelf.described(cells), np.zeros((len(cells), 0))
        if len(self._past):
            strengths = shelf.terms.cosines(self._terms)[:, :, None] * self._chooser.words
            by_past = self._shared_out(strengths, shelf.gains)
        logits = (popularity := shelf.popularity(self._length)) + by_past.sum(axis=1)
        by_expert = np.zeros((len(cells), len(self._experts)))
        logs = logits - np.logaddexp(logits, self._total)
        return self._logits(logs, by_past, by_expert, popularity - self._average)

    def _shared_out(self, strengths: Floats, gains: Floats) -> Floats:
        """Each channel's effect goes to the past products by their parts in its sum.

        From shape (products, past products, channels), to (products, past products).
        """
        parts = strengths * self._weights * gains[:, None]
        sums = parts.sum(axis=1)
        slopes = np.divide(np.arcsinh(sums), sums, out=np.ones_like(sums), where=sums != 0)
        effects: Floats = (parts * (slopes * self._chooser.weights)[:, None]).sum(axis=2)
        return effects

    def _logits(
        self, logs: Floats, by_past: Floats, by_expert: Floats, popularity: Floats
    ) -> Logits:
        whens = [self._chooser.whens[at] for at in self._experts.tolist()]
        past = self._past.products, self._deeds, self._past.ratings
        return Logits(logs, *past, by_past, whens, by_expert, popularity)

    @cached_property
    def _deeds(self) -> Integers:
        roles = [REGRETS, [GOOD_RATING], PURCHASES, [CART], [VIEW]]
        deeds = [Deed.REGRETTED, Deed.LIKED, Deed.BOUGHT, Deed.CARTED, Deed.VIEWED]
        return np.select(list(map(self._past.has, roles)), deeds)
