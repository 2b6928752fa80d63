"""The `fitted` method's fusion: multiply the evidence, and temper it by what is unknown."""

from typing import NamedTuple, Self

import numpy as np

from needrate.common.arrays import Flags, Floats, FloatTable, Integers
from needrate.common.kernels import kernel, routine
from needrate.common.lookup import UNKNOWN
from needrate.models.document import Document
from needrate.recommend.objective import satisfaction_of

from .necessity import Matches, Preconditions, has, match, room_for_matches

_TINY = 1e-12


def evidence(beliefs: Floats, base_rates: Floats) -> Floats:
    """log(q / p), less its mean over the ratings, which the softmax would cancel anyway."""
    logs = np.log(beliefs / base_rates)
    centred: Floats = logs - logs.mean(axis=-1, keepdims=True)
    return centred


class Experts(NamedTuple):
    """The strongest first, with ties in order of id. `fusion_paper.py` fills in its own."""

    preconditions: Preconditions
    strengths: Floats
    terms: FloatTable
    """Shape (experts, ratings)."""
    catch_all: Floats
    """Empty for the `paper` method."""
    worth: Floats
    """Of an answer, by clause."""
    variance_of_nothing: float
    """When nothing is known."""

    @classmethod
    def fitted(cls, document: Document) -> tuple[Self, Integers]:
        """And the position in the document of each."""
        rates, satisfying = np.array(document.ratings.base_rates), document.ratings.satisfying()
        weights = np.array([expert.weight for expert in document.experts])
        terms = weights[:, None] * evidence(document.beliefs(), rates)
        lengths = np.sqrt((terms**2).sum(axis=1))
        order = document.strongest_first(lengths)
        terms, strengths = terms[order], np.maximum(lengths[order], _TINY)
        whole = [document.preconditions[position] for position in order]
        preconditions = Preconditions.of(document.attributes, whole)

        shifts = (terms**2).sum(axis=1)
        if 0 < satisfying.sum() < len(satisfying):
            shifts = (terms @ sides_of(rates, satisfying)) ** 2
        # An answer turns an expert's chance c into c/f, with probability f, or else into 0.
        # That is a variance of c²(1 - f)/f, times the square of the expert's shift in log-odds.
        frequencies = np.maximum(preconditions.clause_chances, _TINY)
        worth = shifts.repeat(list(map(len, whole))) * (1 - frequencies) / frequencies
        catch_all = np.array(document.catch_all) - np.mean(document.catch_all or ())
        experts = cls(preconditions, strengths, terms, catch_all, worth, 1.0)
        variance = _variance_for(experts, np.full(len(document.attributes), UNKNOWN))
        return experts._replace(variance_of_nothing=max(variance, _TINY)), order


def sides_of(base_rates: Floats, satisfying: Flags) -> Floats:
    """By rating, how its score moves the log-odds of satisfaction."""
    sums = base_rates[satisfying].sum(), -base_rates[~satisfying].sum()
    sides: Floats = base_rates / np.where(satisfying, *sums)
    return sides


@routine
def variance_of(experts: Experts, found: Matches, count: int) -> float:
    """Of the difference between two ratings' scores, for what is unknown."""
    variance = 0.0
    for at in range(count):
        chance = found.chances[at]
        variance += chance * (1 - chance) * experts.strengths[found.experts[at]] ** 2
    return float(variance * 2 / (experts.terms.shape[1] - 1))


@kernel
def _variance_for(experts: Experts, levels: Integers) -> float:
    found = room_for_matches(experts.preconditions)
    return variance_of(experts, found, match(experts.preconditions, levels, found, False))


@routine
def multiply_evidence(
    experts: Experts,
    found: Matches,
    count: int,
    variance: float,
    scores: Floats,
    probabilities: Floats,
) -> None:
    """It fills in the last two. The scores are the probabilities' logarithms, up to a constant."""
    for rating in range(len(scores)):
        scores[rating] = experts.catch_all[rating]
    for at in range(count):
        for rating in range(len(scores)):
            scores[rating] += found.chances[at] * experts.terms[found.experts[at], rating]
    cooling, top, total = 1 / _tempering_by(variance), -np.inf, 0.0
    for rating in range(len(scores)):
        scores[rating] *= cooling
        top = max(top, scores[rating])
    for rating in range(len(scores)):
        probabilities[rating] = np.exp(scores[rating] - top)
        total += probabilities[rating]
    for rating in range(len(scores)):
        probabilities[rating] /= total


@routine
def weigh_questions(experts: Experts, found: Matches, count: int, worth: Floats) -> None:
    """Adds, by attribute, how far its answer would move the log-odds: the variance of that."""
    preconditions = experts.preconditions
    for at in range(count):
        expert = found.experts[at]
        if not has(found.sure, expert):
            for clause in range(
                preconditions.starts[expert, 1], preconditions.starts[expert + 1, 1]
            ):
                attribute = preconditions.clause_attributes[clause]
                worth[attribute] += found.chances[at] ** 2 * experts.worth[clause]


@routine
def is_close_call(
    probabilities: Floats, satisfying: Flags, recommend_at: float, variance: float, worth: float
) -> bool:
    """`worth` is that of all the answers that may be asked for."""
    satisfied = 0
    for is_satisfying in satisfying:
        satisfied += is_satisfying
    margin = _log_odds(satisfaction_of(probabilities, satisfying)) - _log_odds(recommend_at)
    return 0 < satisfied < len(satisfying) and (margin * _tempering_by(variance)) ** 2 < worth


@routine
def _tempering_by(variance: float) -> float:
    return float(np.sqrt(1 + np.pi * variance / 8))


@routine
def _log_odds(probability: float) -> float:
    return float(np.log(max(probability, _TINY) / max(1 - probability, _TINY)))
