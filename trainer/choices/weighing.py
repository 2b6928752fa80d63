"""Fits the weights of the evidence, by the likelihood of the held-back choices.

They start from weights that suit most shops, and are drawn back toward those. So a small log
changes them little, and an empty one not at all.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from needrate.common.arrays import Flags, Floats, Singles, SingleTable
from needrate.common.lanes import LANES
from needrate.models.choices.choices import vector
from needrate.models.choices.past import RECENCIES, REGRETS
from needrate.models.choices.traits import CONTEXTS, GAINS, OWN, TRAITS, gain_traits

from .rivals import Rivals
from .slopes import Coefficients, Rows, loss_and_slopes

USUAL_ROLES = np.array([0.3, 0.6, 1, 0.3, -0.5, 1.2, 0.4])
"""By role: what it counts for until training has seen enough of it."""

DATED = {name for name in TRAITS if "trend" in name} | {"youth", "customers"}
"""The traits that have other weights at an earlier time."""

_UNSERVED = len(TRAITS) + 1
_IS_OWN = np.repeat([False, True, False], [len(CONTEXTS) * (len(TRAITS) + 1), len(OWN), _UNSERVED])
_PLAIN = np.array([*range(len(TRAITS) + 1)] * len(CONTEXTS) + [*range(len(TRAITS)), _UNSERVED])
"""For each other linear weight, its column among the traits, the experts' lift and being hidden."""
_TO_PLAIN = np.eye(_UNSERVED + 1)[_PLAIN]
_AT_ONCE = 50
_PENALTY = 3
_CHANNELS: Sequence[tuple[Sequence[str], str, float]] = (
    (("regression", "regression on the best", "regression on orders", "factors"), "ever", 0),
    (("words", "near words"), "many steps", 0),
    (("itself",), "many steps", 0),
    (("next", "previous", "same order", "same order lately", "cosine"), "few steps", 0),
    (("walk", "recent walk", "cosine", "factors", "same order", "near words"), "ever", 1.5),
    (("walk", "cosine", "next", "regression", "words"), "last step", 1),
)
"""Where each starts: its main sources, its main recency, and the logarithm of its gain."""
_VISIT_SOURCES = {"cosine": 0.4, "same order": 0.3, "next": 0.2, "near words": 0.3, "words": 0.1}
_USUAL_TRAITS = {"customers": 0.4, "trend": 0.3, "expected customers if new": 0.3, "new": -0.5}
_USUAL_OWN = {"bought: once": 0.5, "bought: ever": 0.3}


class Weights(NamedTuple):
    roles: Floats
    recencies: Floats
    sources: Floats
    gains: Floats
    """These three have a column for each channel."""
    channels: Floats
    linear: Floats
    """Of the traits and the experts in each context, then OWN, and last, some for the fit alone."""

    @classmethod
    def usual(
        cls, sources: Sequence[str], roles: list[int], recencies: int, sees_own: bool
    ) -> Self:
        mains, fastest, gains = zip(*_CHANNELS, strict=True)
        by_source = np.array([[name in main for main in mains] for name in sources]) + 0.1
        by_source[-1] *= sees_own
        by_recency = np.array([[name == main for main in fastest] for name in RECENCIES]) + 0.1
        by_recency = by_recency[:recencies]
        by_gain = np.zeros((len(GAINS), len(gains)))
        by_gain[0], by_gain[1], by_gain[2] = np.add(gains, 1), -0.5, -0.15
        by_context = np.zeros((len(CONTEXTS), len(TRAITS) + 1))
        by_context[0, :-1] = vector(_USUAL_TRAITS, TRAITS)
        by_context[CONTEXTS.index("no past"), -1] = 1
        return cls(
            roles=USUAL_ROLES[roles] / USUAL_ROLES[roles[0]],
            recencies=by_recency / by_recency.sum(axis=0),
            sources=2 * by_source / np.maximum(by_source.sum(axis=0), 2),
            gains=by_gain,
            channels=np.full(len(gains), 0.5),
            linear=np.concatenate(
                [by_context.ravel(), vector(_USUAL_OWN, OWN) * sees_own, by_context[0]]
            ),
        )

    def with_visit_channel(self, sources: Sequence[str]) -> Self:
        """One more, last, that follows the latest looks. It is for a log that had none to fit."""
        recencies = np.pad(self.recencies, ((0, len(RECENCIES) - len(self.recencies)), (0, 0)))
        by_source = vector(_VISIT_SOURCES, sources)
        return self._replace(
            recencies=np.column_stack([recencies, vector({"recently": 1}, RECENCIES)]),
            sources=np.column_stack([self.sources, by_source / by_source.sum()]),
            gains=np.column_stack([self.gains, vector({"always": 2}, GAINS)]),
            channels=np.append(self.channels, max(1.5, 0.75 * self.channels.sum())),
        )

    def with_bygone_visitors(self, share: float) -> Self:
        """So far, a new visitor's traits weigh as they did for the new visitors of long ago."""
        mixed = self._replace(linear=self.linear.copy())
        always, no_past = (mixed.by_context[CONTEXTS.index(n), :-1] for n in ("always", "no past"))
        no_past += share * (self.linear[-_UNSERVED:-1] - always - no_past)
        return mixed

    def flat(self) -> Floats:
        return np.concatenate([part.ravel() for part in self])

    def refilled(self, flat: Any) -> Self:
        parts = np.split(flat, np.cumsum([part.size for part in self])[:-1])
        return type(self)(*(new.reshape(old.shape) for new, old in zip(parts, self, strict=True)))

    @property
    def by_context(self) -> Floats:
        """Shape (CONTEXTS, TRAITS and then the experts)."""
        return self.linear[: -len(OWN) - _UNSERVED].reshape(len(CONTEXTS), -1)

    @property
    def own(self) -> Floats:
        return self.linear[-len(OWN) - _UNSERVED : -_UNSERVED]


def _whitening(covariance: Floats) -> Floats:
    """From the search's numbers to changes in the weights. Columns that are alike would slow it."""
    sizes, directions = np.linalg.eigh(covariance + 0.05 * np.eye(len(covariance)))
    whitening: Floats = directions / np.sqrt(sizes) @ directions.T
    return whitening


def _uses(lengths: Singles, is_earlier: Flags) -> Singles:
    """By question, how far each linear weight but OWN applies. `_PLAIN` has each one's column."""
    # A new visitor of long ago says how far experts hold, but not what sells now.
    is_bygone = (lengths == 0) & is_earlier
    always = np.column_stack([*[~is_bygone] * len(TRAITS), np.ones(len(lengths))])
    earlier = np.outer(is_earlier, [*(name in DATED for name in TRAITS), False])
    contexts = [always * each for each in (1, lengths[:, None], lengths[:, None] == 0, earlier)]
    return np.column_stack([*contexts, ~always[:, :-1].astype(bool), always[:, -1]]).astype("f4")


def _in_lanes(by_channel: Floats) -> SingleTable:
    lanes = np.zeros((len(by_channel), LANES), np.float32)
    lanes[:, : by_channel.shape[1]] = by_channel
    return lanes


class Likelihood:
    def __init__(
        self, rivals: Rivals, traits: Floats, lifts: Floats, is_hidden: Flags, is_earlier: Flags
    ) -> None:
        """The last four are by row."""
        starts = np.flatnonzero(np.diff(rivals.questions, prepend=-1))
        self.questions, self._offsets = rivals.questions[starts], rivals.offsets
        wanted = np.add.reduceat(rivals.is_wanted, starts, dtype=np.float64)
        # A large order says more than a small one, but its lines are not independent.
        self._shares = 1 / np.sqrt(wanted) / np.sqrt(wanted).mean()
        self._uses = _uses(rivals.lengths[starts], is_earlier[starts])
        self._seen = np.flatnonzero(rivals.is_seen)
        self._own = rivals.own[self._seen]
        gains: list[Any] = [np.ones(len(traits)), rivals.lengths, gain_traits(traits)]
        self._rows = rows = Rows(
            starts=np.append(starts, len(traits)),
            sums=rivals.sums.reshape(len(rivals.sums), -1),
            gains=np.column_stack([*gains, rivals.is_seen]).astype(np.float32, "C"),
            traits=np.column_stack([traits, lifts, is_hidden]).astype(np.float32, "C"),
            is_wanted=rivals.is_wanted,
            is_drawn=rivals.is_drawn,
        )
        self._to_linear = _whitening(self._linear_covariance(rivals.own))
        of_wanted = rows.gains[rivals.is_wanted].astype(np.float64)
        self._to_gains = _whitening(of_wanted.T @ of_wanted / len(of_wanted))

    def _linear_covariance(self, own: Singles) -> Floats:
        """Within questions, since only the differences between rivals count."""
        total = np.zeros((len(_IS_OWN), len(_IS_OWN)))
        for first in range(0, len(self.questions), _AT_ONCE):
            starts = self._rows.starts[first : first + _AT_ONCE + 1]
            rows, counts = slice(starts[0], starts[-1]), np.diff(starts)
            plain = np.hstack([self._rows.traits[rows], own[rows]])
            means = np.add.reduceat(plain, starts[:-1] - starts[0]) / counts[:, None]
            plain -= means.astype(np.float32).repeat(counts, axis=0)
            uses = self._uses[first : first + _AT_ONCE].repeat(counts, axis=0)
            columns = np.hstack([plain.take(_PLAIN, axis=1) * uses, plain[:, -len(OWN) :]])
            total += columns.T @ columns
        places = np.argsort(_IS_OWN, kind="stable").argsort()
        return total[np.ix_(places, places)] / len(own)

    def fitted(
        self, usual: Weights, roles: list[int], start: Weights, counts: Floats, rounds: int
    ) -> Weights:
        """`counts` says how much each question counts."""

        def weights_at(point: Floats) -> Weights:
            steps = usual.refilled(point)
            gains, linear = self._to_gains @ steps.gains, self._to_linear @ steps.linear
            return steps._replace(gains=usual.gains + gains, linear=usual.linear + linear)

        def point_of(weights: Weights) -> Floats:
            gains: Any = np.linalg.solve(self._to_gains, weights.gains - usual.gains)
            linear: Any = np.linalg.solve(self._to_linear, weights.linear - usual.linear)
            return weights._replace(gains=gains, linear=linear).flat()

        def cost(point: Floats) -> tuple[float, Floats]:
            loss, slopes = self.loss(weights_at(point), counts)
            gains, linear = self._to_gains @ slopes.gains, self._to_linear @ slopes.linear
            away = point - centre
            slope = slopes._replace(gains=gains, linear=linear).flat() + _PENALTY * away
            return loss + _PENALTY / 2 * float(away @ away), slope

        centre = point_of(usual)
        least = usual.refilled(np.full(len(centre), -np.inf))
        least.recencies[:] = least.sources[:] = 0
        least.roles[:] = [-1 if role in REGRETS else 0 for role in roles]
        bounds = [(bound, None) for bound in least.flat()]
        bounds[0] = usual.roles[0], usual.roles[0]
        options = {"maxiter": rounds, "maxcor": 20, "ftol": 1e-6}
        found = minimize(cost, point_of(start), jac=True, bounds=bounds, options=options)
        return weights_at(found.x)

    def loss(self, weights: Weights, counts: Floats) -> tuple[float, Weights]:
        """And its slope in each weight."""
        roles, recencies, sources, gains, channels, linear = weights
        cells = np.einsum("sc,k,tc->sktc", sources, roles, recencies)
        offsets = self._offsets.copy()
        offsets[self._seen] += self._own @ weights.own.astype(np.float32)
        coefficients = Coefficients(
            sums=_in_lanes(cells.reshape(-1, len(channels))),
            gains=_in_lanes(gains),
            channels=_in_lanes(channels[None]),
            traits=self._uses @ (_TO_PLAIN * linear[~_IS_OWN, None]).astype(np.float32),
            offsets=offsets,
        )
        slopes = Coefficients(*map(np.zeros_like, coefficients))
        loss = loss_and_slopes(self._rows, self._shares * counts, coefficients, slopes)
        by_cell, by_linear = slopes.sums[:, : len(channels)].reshape(cells.shape), linear.copy()
        by_linear[~_IS_OWN] = (self._uses.T @ slopes.traits * _TO_PLAIN).sum(axis=1)
        by_linear[_IS_OWN] = slopes.offsets[self._seen] @ self._own
        return loss, Weights(
            roles=np.einsum("sktc,sc,tc->k", by_cell, sources, recencies),
            recencies=np.einsum("sktc,sc,k->tc", by_cell, sources, roles),
            sources=np.einsum("sktc,k,tc->sc", by_cell, roles, recencies),
            gains=slopes.gains[:, : len(channels)].astype(np.float64),
            channels=slopes.channels[0, : len(channels)].astype(np.float64),
            linear=by_linear,
        )
