"""Fits the weights of the evidence, by the likelihood of the held-back choices.

They start from weights that suit most shops, and are drawn back toward those. So a small log
changes them little, and an empty one not at all.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from needrate.common.arrays import Flags, Floats
from needrate.models.choices.choices import vector
from needrate.models.choices.past import RECENCIES, REGRETS
from needrate.models.choices.traits import CONTEXTS, GAINS, OWN, TRAITS, gain_traits

from .rivals import Rivals, Singles

USUAL_ROLES = np.array([0.3, 0.6, 1, 0.3, -0.5, 1.2, 0.4])
"""By role: what it counts for until training has seen enough of it."""

DATED = {name for name in TRAITS if "trend" in name} | {"youth", "customers"}
"""The traits that have other weights at an earlier time."""

_UNSERVED = len(TRAITS) + 1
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


@dataclass(frozen=True)
class _Whitened:
    """Columns that are alike slow the search, so it runs on ones that are not."""

    columns: Singles
    to_weights: Floats
    """From the search's numbers to changes in the weights."""

    @classmethod
    def of(cls, columns: Singles, covariance: Floats) -> Self:
        sizes, directions = np.linalg.eigh(covariance + 0.05 * np.eye(len(covariance)))
        return cls(columns, directions / np.sqrt(sizes) @ directions.T)


class Likelihood:
    def __init__(
        self, rivals: Rivals, traits: Floats, lifts: Floats, is_hidden: Flags, is_earlier: Flags
    ) -> None:
        """The last four are by row."""
        self._starts = np.flatnonzero(np.diff(rivals.questions, prepend=-1))
        self._counts = np.diff(self._starts, append=len(rivals.questions))
        self.questions, self._offsets = rivals.questions[self._starts], rivals.offsets
        wanted = np.add.reduceat(rivals.is_wanted, self._starts, dtype=np.float32)
        # A large order says more than a small one, but its lines are not independent.
        shares = 1 / np.sqrt(wanted) / np.sqrt(wanted).mean()
        self._wanted, self._is_drawn = np.flatnonzero(rivals.is_wanted), rivals.is_drawn
        self._asked = np.arange(len(wanted)).repeat(self._counts)[self._wanted]
        self._shares = shares[self._asked]
        self._sums = rivals.sums.reshape(len(rivals.sums), -1)

        lengths = rivals.lengths[:, None]
        plain = np.column_stack([traits, lifts]).astype(np.float32)
        # A new visitor of long ago says how far experts hold, but not what sells now.
        is_bygone = (lengths == 0) & is_earlier[:, None]
        bygone = plain[:, :-1] * is_bygone
        plain[:, :-1] -= bygone
        earlier = plain * np.outer(is_earlier, [*(name in DATED for name in TRAITS), False])
        contexts = [plain, plain * lengths, plain * (lengths == 0), earlier]
        linear = [*contexts, rivals.own, bygone, is_hidden]
        columns = np.column_stack(linear).astype(np.float32)
        means = np.add.reduceat(columns, self._starts) / self._counts[:, None]
        columns -= means.astype(np.float32).repeat(self._counts, axis=0)
        self._linear = _Whitened.of(columns, columns.T @ columns / len(columns))
        gains: list[Any] = [np.ones(len(traits)), lengths, gain_traits(traits), rivals.is_seen]
        columns = np.column_stack(gains).astype(np.float32)
        wanted_rows = columns[rivals.is_wanted]
        self._gains = _Whitened.of(columns, wanted_rows.T @ wanted_rows / len(wanted_rows))

    def fitted(
        self, usual: Weights, roles: list[int], start: Weights, counts: Floats, rounds: int
    ) -> Weights:
        """`counts` says how much each question counts."""

        def weights_at(point: Floats) -> Weights:
            steps = usual.refilled(point)
            gains, linear = (
                self._gains.to_weights @ steps.gains,
                self._linear.to_weights @ steps.linear,
            )
            return steps._replace(gains=usual.gains + gains, linear=usual.linear + linear)

        def point_of(weights: Weights) -> Floats:
            gains: Any = np.linalg.solve(self._gains.to_weights, weights.gains - usual.gains)
            linear: Any = np.linalg.solve(self._linear.to_weights, weights.linear - usual.linear)
            return weights._replace(gains=gains, linear=linear).flat()

        def cost(point: Floats) -> tuple[float, Floats]:
            loss, slopes = self.loss(weights_at(point), counts)
            gains, linear = (
                self._gains.to_weights @ slopes.gains,
                self._linear.to_weights @ slopes.linear,
            )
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
        roles, recencies, sources, by_gain, channels, linear = (w.astype("f4") for w in weights)
        cells = np.einsum("sc,k,tc->sktc", sources, roles, recencies)
        gains = np.exp((self._gains.columns @ by_gain).clip(-12, 12))
        sums = (self._sums @ cells.reshape(-1, len(channels))) * gains
        roots = np.sqrt(1 + sums * sums)
        effects = np.copysign(np.log(np.abs(sums) + roots), sums)  # arcsinh, but much faster.
        logits = effects @ channels + self._linear.columns @ linear

        logits += self._offsets
        logits -= np.maximum.reduceat(logits, self._starts).repeat(self._counts)
        odds, wanted, asked = np.exp(logits.clip(min=-40)), self._wanted, self._asked
        undrawn = odds[wanted] * ~self._is_drawn[wanted]
        odds *= self._is_drawn
        totals, shares = (
            np.add.reduceat(odds, self._starts)[asked] + undrawn,
            self._shares * counts[asked],
        )
        loss = shares @ (np.log(totals) - logits[wanted])

        by_question = np.bincount(asked, shares / totals, len(counts)).astype("f4")
        errors = odds * by_question.repeat(self._counts)
        errors[wanted] += shares * (undrawn / totals - 1)
        by_sum = errors[:, None] * channels / roots
        by_cell = ((by_sum * gains).T @ self._sums).T.reshape(cells.shape)
        return float(loss), Weights(
            roles=np.einsum("sktc,sc,tc->k", by_cell, sources, recencies),
            recencies=np.einsum("sktc,sc,k->tc", by_cell, sources, roles),
            sources=np.einsum("sktc,k,tc->sc", by_cell, roles, recencies),
            gains=self._gains.columns.T @ (by_sum * sums),
            channels=errors @ effects,
            linear=errors @ self._linear.columns,
        )
