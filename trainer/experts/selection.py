"""Step 2 of the `fitted` method: select the candidates to add, and the experts to remove.

Near the present weights the log-likelihood is nearly a quadratic. That gives what each change
would gain after all other weights have adjusted to it, without fitting any.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from needrate.common.arrays import Floats

from .complexity import complexity_of, priority
from .derivatives import Directions, gradient_of, hessian_of
from .learned import LearnedExpert
from .likelihood import Design, Fit, regularised
from .memberships import Memberships

# A round ends once priorities fall to this share of its first: a fresh search will do better.
_LEAST_OF_BEST = 0.05
_MOST_CORRELATED = 0.2


class Selection:
    """A candidate displaces the more general experts: on its rows, they stop being necessary.

    The quadratic's directions are, in order: the fit's features, the candidates, and for each
    candidate that displaces experts, the removal of their evidence from its rows.
    """

    def __init__(self, fit: Fit, candidates: Sequence[LearnedExpert], rows: Memberships) -> None:
        self._fit, self._candidates, self._examples = fit, candidates, rows.examples
        present, experts = len(fit.learned.experts), [*fit.learned.experts, *candidates]
        implies = rows.implications([expert.precondition for expert in experts])
        self._displaces = implies[present:, :present]
        self._displacers = set(np.flatnonzero(implies[:present, :present].any(axis=1)).tolist())
        # The quadratic does not hold for two candidates that displace one expert, or each other.
        among = implies[present:, present:] | np.eye(len(candidates), dtype=bool)
        counted = self._displaces.astype(np.float32)
        self._clashes = among | among.T | (counted @ counted.T > 0)
        self._displacing = np.flatnonzero(self._displaces.any(axis=1))

        by_present = implies & (np.arange(len(experts)) < present)[:, None]
        base_rates, old = self._examples.base_rates(), len(fit.point.weights)
        hessian, gradient = self._expand(Design.of(experts, rows, base_rates, by_present))
        self._covariance = np.linalg.inv(hessian[:old, :old])
        absorbed = self._covariance @ hessian[:old, old:]
        # What the present weights can't absorb. A last, empty direction is "displaces nobody".
        self._hessian = np.pad(hessian[old:, old:] - hessian[old:, :old] @ absorbed, (0, 1))
        self._gradient = np.append(gradient[old:] - absorbed.T @ gradient[:old], 0)

    def to_remove(self) -> list[int]:
        """Positions of uncorrelated experts that each gain less than their complexity penalty."""
        count, experts = self._examples.rating_count, self._fit.learned.experts
        covariance = self._covariance[count:, count:]
        deviations = np.sqrt(covariance.diagonal())
        complexity = complexity_of([e.precondition for e in experts], self._examples.attributes)
        net_gains = (self._fit.point.weights[count:] / deviations) ** 2 / 2 - complexity.penalty
        correlated = np.abs(covariance) > _MOST_CORRELATED * np.outer(deviations, deviations)
        removed: list[int] = []
        for position in np.argsort(net_gains, kind="stable").tolist():
            useless = net_gains[position] < 0 and position not in self._displacers
            if useless and not correlated[position, removed].any():
                removed.append(position)
        return removed

    def to_add(self, most: int, removed: list[int]) -> list[LearnedExpert]:
        """The best candidate, then the best given that one, and so on."""
        hessian, gradient = self._hessian.copy(), self._gradient.copy()
        addition = np.arange(len(self._candidates))
        removal = np.full(len(addition), len(gradient) - 1)
        removal[self._displacing] = len(addition) + np.arange(len(self._displacing))
        preconditions = [candidate.precondition for candidate in self._candidates]
        complexity = complexity_of(preconditions, self._examples.attributes)
        eligible = ~self._displaces[:, removed].any(axis=1)
        added: list[LearnedExpert] = []
        least = 0.0
        while len(added) < most and eligible.any():
            curvature = np.maximum(hessian[addition, addition], 1e-12)
            weights = np.maximum(gradient[addition] - hessian[addition, removal], 0) / curvature
            gains = gradient[removal] - hessian[removal, removal] / 2 + weights**2 * curvature / 2
            priorities = np.where(eligible & (weights > 0), priority(gains, *complexity), -np.inf)
            best = int(priorities.argmax())
            if priorities[best] <= least:
                break
            least = max(least, _LEAST_OF_BEST * priorities[best])
            # A displacer starts where it makes up for those it displaces; others start safely at 0.
            start = weights[best] if best in self._displacing else 0
            added.append(replace(self._candidates[best], weight=float(start)))
            eligible &= ~self._clashes[best]
            gradient -= hessian[:, removal[best]] + weights[best] * hessian[:, best]
            hessian -= np.outer(hessian[:, best], hessian[best]) / curvature[best]
        return added

    def _expand(self, design: Design) -> tuple[Floats, Floats]:
        """The penalised log-likelihood's Hessian (negated) and gradient in every direction."""
        point, each = self._fit.point, np.arange(len(design.terms))
        removal, displaced = np.nonzero(self._displaces[self._displacing])
        displaced += self._examples.rating_count
        directions = Directions.of(
            np.append(each, len(each) + removal),
            np.append(each, len(point.weights) + self._displacing[removal]),
            np.append(each, displaced),
            np.vstack([design.terms, -point.weights[displaced, None] * design.terms[displaced]]),
        )
        penalties = np.append(design.penalties(self._fit.l2), np.zeros(len(self._displacing)))
        gradient = gradient_of(design.features, directions, point.residuals)
        gradient[: len(point.weights)] -= penalties[: len(point.weights)] * point.weights
        hessian = hessian_of(design.features, directions, point.probabilities)
        return regularised(hessian, penalties), gradient
