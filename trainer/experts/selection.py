"""Step 2 of the `fitted` method: select the candidates to add, and the experts to remove.

Near the present weights the log-likelihood is nearly a quadratic. That gives what each change
would gain after all other weights have adjusted to it, without fitting any.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from needrate.common.arrays import Floats
from needrate.models.experts.fusion import evidence
from needrate.models.experts.matching import implications
from needrate.models.experts.necessity import Necessity, nearest_displacers
from needrate.trainer.dataset.examples import Examples

from .complexity import complexity_of
from .learned import LearnedExpert
from .likelihood import ROWS_AT_ONCE, Fit, hessian_roots, l2_penalties, regularised, residuals_of

# A round ends once priorities fall to this share of its first: a fresh search will do better.
_LEAST_OF_BEST = 0.05
_MOST_CORRELATED = 0.2


class Selection:
    """A candidate displaces the more general experts: on its rows, they stop being necessary.

    The quadratic's directions are, in order: the fit's features, the candidates, and for each
    candidate that displaces experts, the removal of their evidence from its rows.
    """

    def __init__(self, fit: Fit, candidates: Sequence[LearnedExpert], examples: Examples) -> None:
        self._fit, self._candidates, self._examples = fit, candidates, examples
        present = len(fit.learned.experts)
        preconditions = [expert.precondition for expert in (*fit.learned.experts, *candidates)]
        pairs = implications(preconditions)
        implies = np.zeros((len(preconditions), len(preconditions)), bool)
        for general, specific in pairs:
            implies[specific, general] = True
        self._displaces = implies[present:, :present]
        self._displacers = set(np.flatnonzero(implies[:present, :present].any(axis=1)).tolist())
        # The quadratic does not hold for two candidates that displace one expert, or each other.
        among = implies[present:, present:] | np.eye(len(candidates), dtype=bool)
        self._clashes = among | among.T | (self._displaces @ self._displaces.T)
        self._displacing = np.flatnonzero(self._displaces.any(axis=1))

        displacers = nearest_displacers([pair for pair in pairs if pair[1] < present])
        hessian, gradient = self._expand(
            Necessity(examples.attributes, preconditions, displacers, np.float32)
        )
        old = len(fit.weights)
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
        net_gains = (self._fit.weights[count:] / deviations) ** 2 / 2 - complexity.penalty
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
            priorities = np.where(eligible & (weights > 0), complexity.priority(gains), -np.inf)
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

    def _expand(self, necessity: Necessity) -> tuple[Floats, Floats]:
        """The penalised log-likelihood's Hessian (negated) and gradient in every direction."""
        fit, examples = self._fit, self._examples
        count, present = examples.rating_count, len(fit.learned.experts)
        beliefs = np.array([candidate.beliefs for candidate in self._candidates])
        new_terms = evidence(beliefs, examples.base_rates())
        terms = np.vstack([fit.design.terms, new_terms]).astype(np.float32)
        displaced = np.flatnonzero(self._displaces.any(axis=0))
        lost = self._displaces[np.ix_(self._displacing, displaced)] * fit.weights[count + displaced]
        lost = lost.astype(np.float32)
        residuals = residuals_of(fit.probabilities, examples.ratings).astype(np.float32)

        size = len(terms) + len(self._displacing)
        hessian, gradient = np.zeros((size, size)), np.zeros(size)
        for start in range(0, len(examples), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            matching = necessity.matching(examples.levels[rows])
            necessary = necessity.necessary(matching)
            displaced_match = np.maximum(matching[displaced], 1e-30)
            displacers_match = matching[present + self._displacing]
            along = np.empty((size, matching.shape[1]), np.float32)
            roots = hessian_roots(fit.probabilities[:, rows])
            for is_root, vectors in enumerate((residuals[:, rows], *roots)):
                np.matmul(terms, vectors, out=along[: len(terms)])
                along[count : len(terms)] *= necessary
                along[len(terms) :] = -lost @ (along[count + displaced] / displaced_match)
                along[len(terms) :] *= displacers_match
                if is_root:
                    hessian += along @ along.T
                else:
                    gradient += along.sum(axis=1)

        penalties = fit.design.penalties(fit.l2)
        gradient[: len(penalties)] -= penalties * fit.weights
        penalties = np.concatenate([penalties, l2_penalties(new_terms, fit.l2)])
        return regularised(hessian, np.pad(penalties, (0, len(self._displacing)))), gradient
