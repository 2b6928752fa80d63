"""Chooses which candidates join the experts, and which experts leave.

Near the present weights the log-likelihood is nearly a quadratic. That gives what each change
would gain after all other weights have adjusted to it, without fitting any.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from needrate.models.attributes import Floats
from needrate.models.fusion_fitted import evidence
from needrate.models.matching import implications
from needrate.models.necessity import Necessity, nearest_displacers
from needrate.trainer.dataset.examples import Examples
from needrate.trainer.drafts import Draft

from .complexity import charges_of
from .likelihood import ROWS_AT_ONCE, Fit, errors_of, hessian_roots, penalties_of, steadied

# A round ends once merits fall this far below its first: a fresh search will do better.
_LEAST_OF_BEST = 0.05
_MOST_CORRELATED = 0.2


class Selection:
    """Directions are numbered: the fit's features, then the candidates, then one for each
    candidate that displaces experts, which takes their evidence away from its rows.
    """

    def __init__(self, fit: Fit, candidates: Sequence[Draft], examples: Examples) -> None:
        self._fit, self._candidates, self._examples = fit, candidates, examples
        present = len(fit.learned.experts)
        preconditions = [expert.precondition for expert in (*fit.learned.experts, *candidates)]
        pairs = implications(preconditions)
        implies = np.zeros((len(preconditions), len(preconditions)), bool)
        for general, specific in pairs:
            implies[specific, general] = True
        self._displaces = implies[present:, :present]
        self._displacers = set(np.flatnonzero(implies[:present, :present].any(axis=1)).tolist())
        # The quadratic does not hold for two newcomers that displace one expert, or each other.
        among = implies[present:, present:] | np.eye(len(candidates), dtype=bool)
        self._clashes = among | among.T | (self._displaces @ self._displaces.T)
        self._displacing = np.flatnonzero(self._displaces.any(axis=1))

        displacers = nearest_displacers([pair for pair in pairs if pair[1] < present])
        curvature, slope = self._expand(
            Necessity(examples.attributes, preconditions, displacers, np.float32)
        )
        old = len(fit.weights)
        self._covariance = np.linalg.inv(curvature[:old, :old])
        absorbed = self._covariance @ curvature[:old, old:]
        # What the present weights can't absorb. A last, empty direction is "displaces nobody".
        self._curvature = np.pad(curvature[old:, old:] - curvature[old:, :old] @ absorbed, (0, 1))
        self._slope = np.append(slope[old:] - absorbed.T @ slope[:old], 0)

    def leavers(self) -> list[int]:
        """The positions of the experts that no longer earn their fee, and can go together."""
        count, experts = self._examples.rating_count, self._fit.learned.experts
        covariance = self._covariance[count:, count:]
        deviations = np.sqrt(covariance.diagonal())
        fees = charges_of([e.precondition for e in experts], self._examples.attributes).fee
        surplus = (self._fit.weights[count:] / deviations) ** 2 / 2 - fees
        alike = np.abs(covariance) > _MOST_CORRELATED * np.outer(deviations, deviations)
        leaving: list[int] = []
        for position in np.argsort(surplus, kind="stable").tolist():
            idle = surplus[position] < 0 and position not in self._displacers
            if idle and not alike[position, leaving].any():
                leaving.append(position)
        return leaving

    def joiners(self, most: int, leavers: list[int]) -> list[Draft]:
        """The best candidate, then the best given that one, and so on."""
        curvature, slope = self._curvature.copy(), self._slope.copy()
        own = np.arange(len(self._candidates))
        removal = np.full(len(own), len(slope) - 1)
        removal[self._displacing] = len(own) + np.arange(len(self._displacing))
        charges = charges_of([c.precondition for c in self._candidates], self._examples.attributes)
        eligible = ~self._displaces[:, leavers].any(axis=1)
        joining: list[Draft] = []
        least = 0.0
        while len(joining) < most and eligible.any():
            bend = np.maximum(curvature[own, own], 1e-12)
            weights = np.maximum(slope[own] - curvature[own, removal], 0) / bend
            gains = slope[removal] - curvature[removal, removal] / 2 + weights**2 * bend / 2
            merits = np.where(eligible & (weights > 0), charges.merit(gains), -np.inf)
            best = int(merits.argmax())
            if merits[best] <= least:
                break
            least = max(least, _LEAST_OF_BEST * merits[best])
            # A displacer starts where it makes up for those it displaces; others start safely at 0.
            start = weights[best] if best in self._displacing else 0
            joining.append(replace(self._candidates[best], weight=float(start)))
            eligible &= ~self._clashes[best]
            slope -= curvature[:, removal[best]] + weights[best] * curvature[:, best]
            curvature -= np.outer(curvature[:, best], curvature[best]) / bend[best]
        return joining

    def _expand(self, chances: Necessity) -> tuple[Floats, Floats]:
        """The penalised log-likelihood's curvature and slope in every direction."""
        fit, examples = self._fit, self._examples
        count, present = examples.rating_count, len(fit.learned.experts)
        beliefs = np.array([candidate.beliefs for candidate in self._candidates])
        new_terms = evidence(beliefs, examples.base_rates())
        terms = np.vstack([fit.design.terms, new_terms]).astype(np.float32)
        losers = np.flatnonzero(self._displaces.any(axis=0))
        lost = self._displaces[np.ix_(self._displacing, losers)] * fit.weights[count + losers]
        lost = lost.astype(np.float32)
        errors = errors_of(fit.probabilities, examples.ratings).astype(np.float32)

        size = len(terms) + len(self._displacing)
        curvature, slope = np.zeros((size, size)), np.zeros(size)
        for start in range(0, len(examples), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            matching = chances.matching(examples.levels[rows])
            necessary = chances.necessary(matching)
            losers_match = np.maximum(matching[losers], 1e-30)
            displacers_match = matching[present + self._displacing]
            along = np.empty((size, matching.shape[1]), np.float32)
            roots = hessian_roots(fit.probabilities[:, rows])
            for is_root, vectors in enumerate((errors[:, rows], *roots)):
                np.matmul(terms, vectors, out=along[: len(terms)])
                along[count : len(terms)] *= necessary
                along[len(terms) :] = -lost @ (along[count + losers] / losers_match)
                along[len(terms) :] *= displacers_match
                if is_root:
                    curvature += along @ along.T
                else:
                    slope += along.sum(axis=1)

        penalties = fit.design.penalties(fit.strength)
        slope[: len(penalties)] -= penalties * fit.weights
        penalties = np.concatenate([penalties, penalties_of(new_terms, fit.strength)])
        return steadied(curvature, np.pad(penalties, (0, len(self._displacing)))), slope
