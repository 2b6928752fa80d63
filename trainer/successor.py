"""Trains the successor of a model without choices, and compares the two on the latest ratings."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.errors import NeedrateError
from needrate.common.lookup import UNKNOWN
from needrate.common.values import Names
from needrate.models import Model
from needrate.tables.numbering import Ids
from needrate.tables.table import PROPENSITY_COLUMNS, Table

from .dataset.sources import Tables
from .evaluation.cases import ratings_in
from .evaluation.off_policy import people_of, propensities_in
from .evaluation.outcomes import LEAST_PROBABILITY, Outcomes
from .settings import Settings
from .training import train

_HELD_BACK_SHARE = 0.25
"""Of the ratings that the live model has not seen: once to test, and once to choose a half-life."""
_MOST_HELD_BACK = 20_000
_HALF_LIVES = (1 / 5, 1 / 25)
"""As shares of all ratings."""
_SHORTEST_HALF_LIFE = 300
_ALWAYS_KEPT = 20
"""The latest ratings of each product, so that none is forgotten altogether."""
_LARGEST_WEIGHT = 30
STANDARD_ERRORS = 2
_LEAST_GAIN = 0.02
"""In the share of customers who are satisfied. A rollout could hardly prove less."""
_MOST_LISTS = 1000


@dataclass(frozen=True)
class Attempt:
    model: Model
    is_better: bool
    comparison: str


class Retrainer:
    def __init__(
        self, live: Model, tables: Tables, unused: tuple[str, ...], say: Callable[[str], None]
    ) -> None:
        """The rows are in order, the oldest first, and the unseen ones are all rated.

        `unused` columns are not learned from. If the model has no customer's, that comes first.
        """
        self._live, self._tables, self._say = live, tables, say
        self._unused, self._settings = {*unused, *PROPENSITY_COLUMNS}, settings_of(live)
        ratings = tables.ratings
        columns = live.document.id_columns[:1] if live.document.products else []
        customer = live.document.customer_column or next(iter(unused), "")
        self._customers = Ids.of_column(ratings, Names(ratings.columns).find(customer)).rows
        self._propensities = propensities_in(ratings)
        self._groups = [Ids.of(ratings.columns[ratings.name_of(name)]).rows for name in columns]
        self._groups.append(ratings_in(ratings, live))
        self._rated = np.flatnonzero(self._groups[-1] != UNKNOWN)

    def attempt(self, unseen: int) -> Attempt:
        """`unseen` says how many of the latest ratings came after the live model was trained."""
        held = max(min(int(unseen * _HELD_BACK_SHARE), _MOST_HELD_BACK), 1)
        end = len(self._tables.ratings) - held
        half_life = self._half_life(end - held, held)
        self._say(
            f"Tastes have moved, so a rating's weight halves with every {half_life:,} later ones"
            if half_life
            else "Tastes have not clearly moved, so all ratings count alike"
        )
        model = self._trained(end, half_life, is_final=True)
        new, old = (self._outcomes(tested, end, held) for tested in (model, self._live))
        assert model.document.training
        training = model.document.training.model_copy(update={"held_back": new.quality()})
        is_better = self._lead(new, old, end) > STANDARD_ERRORS
        comparison = (
            f"On the latest {held:,} ratings its log-loss is {new.quality().log_loss:.3f}, and the"
            f" live version's is {old.quality().log_loss:.3f}"
        )
        goes_by_satisfaction = model.document.ratings.satisfied and not model.document.choices
        if is_better and goes_by_satisfaction and (gain := _hoped_gain(new, old)) < _LEAST_GAIN:
            is_better = False
            comparison += (
                ". But it recommends much the same: by its own reckoning it would satisfy"
                f" {max(gain, 0):.1%} more customers"
            )
        model = Model(model.document.model_copy(update={"training": training}))
        return Attempt(model, is_better, comparison)

    def _half_life(self, end: int, held: int) -> int | None:
        count = int(self._rated.searchsorted(end))
        self._say(
            f"Training on {count:,} ratings, to see whether recent ones should count for more"
        )
        even = self._outcomes(self._trained(end, None), end, held)
        leads = {
            half_life: self._lead(
                self._outcomes(self._trained(end, half_life), end, held), even, end
            )
            for half_life in sorted(
                {max(int(count * share), _SHORTEST_HALF_LIFE) for share in _HALF_LIVES}
            )
        }
        best = max(leads, key=leads.__getitem__)
        return best if leads[best] > STANDARD_ERRORS else None

    def _trained(self, end: int, half_life: int | None, is_final: bool = False) -> Model:
        """Older ratings count for less by being thinned out, which works with every method.

        In a log, such a row loses its rating and stays a purchase.
        """
        rated, thinned = self._rated[self._rated < end], np.zeros(end, bool)
        if half_life:
            ages = np.arange(len(rated))[::-1]
            kept = np.random.default_rng(0).random(len(rated)) < 0.5 ** (ages / half_life)
            kept |= _latest_of_each(self._groups[0][rated], _ALWAYS_KEPT)
            kept |= _latest_of_each(self._groups[-1][rated], 1)
            thinned[rated[~kept]] = True
        has_log = self._settings.has_log
        rows = self._rows(np.arange(end) if has_log else np.flatnonzero(~thinned))
        used = {name: cells for name, cells in rows.columns.items() if name not in self._unused}
        if has_log:
            name = rows.name_of(self._live.document.ratings.column)
            used[name] = np.where(thinned, "", np.array(used[name], object)).tolist()
        return train(
            replace(self._tables, ratings=replace(rows, columns=used), is_excerpt=bool(half_life)),
            self._settings,
            measure=False,
            choices=is_final,
        )

    def _outcomes(self, model: Model, start: int, count: int) -> Outcomes:
        rows = self._rows(np.arange(start, start + count))
        tested = replace(self._tables, ratings=rows, is_excerpt=True)
        earlier = self._rows(np.arange(start)) if model.document.history else None
        return Outcomes.on(model, tested, earlier)

    def _rows(self, rows: Integers) -> Table:
        return self._tables.ratings.take(rows.tolist())

    def _lead(self, new: Outcomes, old: Outcomes, start: int) -> float:
        """By how many standard errors `new` has the lower log-loss.

        A gain in products that are rarely shown would drown among the rest. So ratings are also
        weighted by one over their propensity, and the larger of the two leads is taken. Each
        customer's ratings together count as one.
        """
        if len(new.ratings) != len(old.ratings):
            raise NeedrateError("the tables lack some of the live version's ratings; check them")
        gains = _losses(old) - _losses(new)
        chances = np.nan_to_num(self._propensities[start : start + len(gains)], nan=1)
        owners = people_of(self._customers[start : start + len(gains)])
        counts = np.bincount(owners)
        leads = []
        for weights in np.ones(len(gains)), np.minimum(1 / chances, _LARGEST_WEIGHT):
            weights = weights / counts[owners]
            mean = np.average(gains, weights=weights)
            errors = np.bincount(owners, weights * (gains - mean)) / weights.sum()
            leads.append(mean / max(float(np.linalg.norm(errors)), 1e-9))
        return float(max(leads))


def settings_of(model: Model) -> Settings:
    if not (training := model.document.training):
        raise NeedrateError("the live version does not say how it was trained; train one by hand")
    return Settings.checked(**training.settings)


def _hoped_gain(new: Outcomes, old: Outcomes) -> float:
    """How many more would be satisfied if the new model is right, by its decisions or its lists."""
    model, satisfying = new.model, new.model.document.ratings.satisfying()
    chances = new.probabilities @ satisfying - model.document.recommend_at
    by_decisions = float(np.mean(np.abs(chances) * (new.recommends != old.recommends)))
    if not model.catalogue:
        return by_decisions
    rows = np.arange(len(new.ratings))[-_MOST_LISTS:]
    cases, worth = new.cases.where(rows), []
    for outcomes in new, old:
        ids = outcomes.model.catalogue.ids
        firsts = [
            ids[top[0]] if len(top) else None
            for top in outcomes.cases.where(rows).lists(outcomes.model, 1)
        ]
        products = np.maximum(model.catalogue.lookup.codes(firsts), UNKNOWN)
        offered = replace(cases, products=products, are_current=False)
        worth.append(float(np.mean(offered.probabilities(model) @ satisfying)))
    return max(by_decisions, worth[0] - worth[1])


def _losses(outcomes: Outcomes) -> Floats:
    given = outcomes.probabilities[np.arange(len(outcomes.ratings)), outcomes.ratings]
    return -np.log(np.maximum(given, LEAST_PROBABILITY))


def _latest_of_each(groups: Integers, count: int) -> Flags:
    order = np.argsort(groups, kind="stable")
    latest = np.empty(len(groups), bool)
    latest[order] = (
        groups[order].searchsorted(groups[order], "right") - np.arange(len(groups)) <= count
    )
    return latest
