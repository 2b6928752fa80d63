"""The `paper` method's fusion: Yang's evidential reasoning (ER) algorithm."""

import numpy as np

from needrate.common.arrays import Floats, FloatTable, Integers
from needrate.common.kernels import routine
from needrate.models.document import Document

from .fusion import Experts
from .necessity import Preconditions


def paper_experts(document: Document) -> tuple[Experts, Integers]:
    """And the position in the document of each. Their terms are their beliefs.

    An answer's worth is by attribute: the weight of the experts that wait for it, by how often
    they match.
    """
    weights = np.array([expert.weight for expert in document.experts], np.float64)
    order, worth = document.strongest_first(weights), np.zeros(len(document.attributes))
    for expert, precondition in zip(document.experts, document.preconditions, strict=True):
        for attribute, _ in precondition:
            worth[attribute] += expert.weight * max(expert.rows, 1)
    whole = [document.preconditions[position] for position in order]
    preconditions, beliefs = Preconditions.of(document.attributes, whole), document.beliefs()
    return Experts(preconditions, weights[order], beliefs[order], np.zeros(0), worth, 1.0), order


@routine
def combine(necessary: Integers, weights: Floats, beliefs: FloatTable, fused: Floats) -> float:
    """Fills in the belief in each rating, and gives the ignorance, which is 1 with no expert."""
    total, none_assigned, unweighted = 0.0, 1.0, 1.0
    for expert in necessary:
        total += weights[expert]
    fused[:] = 1
    for expert in necessary:
        weight, assigned = weights[expert] / total, 0.0
        for rating in range(len(fused)):
            assigned += beliefs[expert, rating]
        unassigned = max(1 - weight * assigned, 0.0)
        for rating in range(len(fused)):
            fused[rating] *= weight * beliefs[expert, rating] + unassigned
        none_assigned, unweighted = none_assigned * unassigned, unweighted * (1 - weight)
    mass = ignorance = max(none_assigned - unweighted, 0.0)
    for rating in range(len(fused)):
        fused[rating] = max(fused[rating] - none_assigned, 0.0)
        mass += fused[rating]
    if not mass:
        return 1.0
    for rating in range(len(fused)):
        fused[rating] /= mass
    return ignorance / mass
