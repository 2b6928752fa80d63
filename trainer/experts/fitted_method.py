"""The `fitted` method: experts and weights are chosen by likelihood.

A rehearsal on cross-validation folds tunes the L2 penalty, and decides when to stop early. Then
one set of experts grows on all rows, in the same way.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from needrate.common.values import fold
from needrate.trainer.dataset.examples import Examples
from needrate.trainer.settings import Settings

from .growth import Growth, count_evidence
from .learned import Learned
from .likelihood import Fit
from .memberships import Memberships
from .pruning import about_groups, with_coverage
from .rehearsal import Rehearsal

DEFAULT_MAX_EXPERTS = 200

_MOST_ROWS_SEARCHED = 100_000
_ROWS_OF_MANY_PRODUCTS = 25_000
"""There, it is the number of ids that limits what experts can learn, and not that of rows."""
_MOST_ROWS_WEIGHED = 500_000
_CLEAR_GAIN = 2
"""A round that the rehearsal did not call for must gain so many times what its idle ones did."""


class FittedMethod:
    def __init__(
        self,
        rest: Examples,
        settings: Settings,
        progress: Callable[[str], None],
        usable: Sequence[int] | None,
        for_new_products: bool,
    ) -> None:
        """Rehearses on `rest`. Beside factors, experts test only the `usable` attributes. With
        `for_new_products`, they are validated on products that they have not seen, so that they
        don't just tell known ones apart.

        Ties go to the first attribute by name, so the order of a table's columns changes nothing.
        """
        names = [fold(attribute.name) for attribute in rest.attributes]
        self._order = sorted(range(len(names)) if usable is None else usable, key=names.__getitem__)
        self._rest, self._settings, self._is_beside_factors = rest, settings, usable is not None
        self._most_searched = _ROWS_OF_MANY_PRODUCTS if for_new_products else _MOST_ROWS_SEARCHED
        self._rehearsal = None
        if self._order:
            searched = self._searched(rest)
            self._rehearsal = Rehearsal.of(searched, for_new_products, self._growth, progress)

    def draft(self) -> Learned:
        """The rehearsal's own experts. No row but those of `rest` has had a say in them."""
        if not self._rehearsal:
            return _base_rates(self._rest)
        return self._finished(self._rehearsal.learned, self._rest, self._rehearsal.l2s[-1])

    def learn(self, examples: Examples) -> Learned:
        if not self._rehearsal:
            return _base_rates(examples)
        growth, (*l2s, last) = self._growth(self._searched(examples)), self._rehearsal.l2s
        for l2 in l2s:
            growth.grow(l2)
        learned = growth.fit.learned
        # The rows that the rehearsal lacked may be the latest, and show something new.
        while growth.grow(last) > _CLEAR_GAIN * self._rehearsal.idle_gain:
            learned = growth.fit.learned
        return self._finished(learned, examples, last)

    def _searched(self, examples: Examples) -> Examples:
        return _sample(examples, self._most_searched).reordered(self._order)

    def _growth(self, examples: Examples) -> Growth:
        most = self._settings.max_experts or DEFAULT_MAX_EXPERTS
        return Growth(examples, most, max(self._settings.min_coverage, 1))

    def _finished(self, grown: Learned, examples: Examples, l2: float) -> Learned:
        """With evidence and weights from all these rows, and the attributes' own positions."""
        order, found = self._order, grown.experts
        rows = Memberships(examples.reordered(order))
        counted = count_evidence([expert.precondition for expert in found], rows)
        experts = [replace(new, weight=old.weight) for new, old in zip(counted, found, strict=True)]
        experts = with_coverage(experts, rows.examples, self._settings.min_coverage)
        if self._is_beside_factors:
            experts = about_groups(experts, self._searched(examples))
        if len(examples) > _MOST_ROWS_WEIGHED:
            rows = Memberships(_sample(rows.examples, _MOST_ROWS_WEIGHED))
        learned = Fit.of(Learned(experts, grown.catch_all), rows, l2).learned
        experts = [
            replace(e, precondition=tuple(sorted((order[at], on) for at, on in e.precondition)))
            for e in learned.experts
        ]
        return replace(learned, experts=experts)


def _base_rates(examples: Examples) -> Learned:
    return Learned([], tuple(np.log(examples.base_rates()).tolist()))


def _sample(examples: Examples, most: int) -> Examples:
    if len(examples) <= most:
        return examples
    return examples.take(np.sort(np.random.default_rng(0).permutation(len(examples))[:most]))
