"""Fuses reputation and taste with what the experts said."""

from typing import NamedTuple, Self

import numpy as np

from needrate.common.arrays import Flags, Floats, FloatTable, Integers
from needrate.common.kernels import routine, step
from needrate.common.ordering import keep_largest
from needrate.common.vector_math import dot
from needrate.models.document import Document
from needrate.models.features import ProductLevels
from needrate.recommend.scores import EXPERTS, HISTORY, LIMIT, PROFILE, REPUTATION, Because

from .parameters import Calibration, History
from .tastes import PRIOR, SHIFT, Tastes
from .vectors import AttributeEffects, ProductVectors, fill_vector, row_of

_MOST_STEPS = 60
_LONGEST_STEP = 20
_CLOSE_ENOUGH = 1e-6
_MARGIN = 0.1

_VALUE, _STEP, _SQUARE = range(3)
_GAIN, _SHARPNESS, _IF_KNOWN, _HABIT, _EXPERTS_SHARE, _DIRECTION, _LOW, _HIGH, _BELOW, _ABOVE = (
    range(10)
)


class Factors(NamedTuple):
    """In a model without history, all is empty."""

    vectors: ProductVectors
    variances: Floats
    """Of a new customer's vector."""
    by_rating: FloatTable
    """Its _VALUE, that as a _STEP from 0 to 1, and its distance from the mean, as a _SQUARE."""
    figures: Floats
    """From _GAIN to _ABOVE. They cost a kernel less to take in one array than one by one."""

    @classmethod
    def none(cls, levels: ProductLevels) -> Self:
        effects = AttributeEffects(np.zeros(0, np.intp), np.zeros((0, 0)))
        vectors = ProductVectors(np.zeros((0, 0), np.float32), levels[:0], effects)
        return cls(vectors, np.zeros(0), np.zeros((0, 0)), np.zeros(0))

    @classmethod
    def of(cls, document: Document, history: History, levels: ProductLevels) -> Self:
        values, rates = np.array(history.values, float), np.array(document.ratings.base_rates)
        mean, low, high = rates @ values, values.min(), values.max()
        squares = (values - mean) ** 2 / (rates @ (values - mean) ** 2)
        # Where nearly everyone gives the top rating, a wide margin would bend most predictions.
        margins = (min(_MARGIN * (high - low), room / 2) for room in (mean - low, high - mean))
        figures = history.experts_share, document.ratings.direction(values), low, high, *margins
        return cls(
            ProductVectors.of(history, document.attributes, levels),
            np.array(history.customer_variances, float),
            np.array([values, (values - low) / (high - low), squares]),
            np.array([*_numbers(history.calibration), *figures]),
        )

    def calibrated(self, calibration: Calibration) -> Self:
        return self._replace(figures=np.append(_numbers(calibration), self.figures[_HABIT + 1 :]))


def _numbers(given: Calibration) -> list[float]:
    return [given.gain, given.sharpness, given.sharpness_if_known, given.habit_weight]


class Personal(NamedTuple):
    """Room for what `personalise` works out of one row."""

    features: Floats
    leverages: Floats
    """The customer's covariance times the features."""
    causes: Floats
    """By CAUSES, the parts of the expected rating."""


@step
def room_for_personal(factors: Factors) -> Personal:
    vectors = np.empty((2, len(factors.variances)))
    return Personal(vectors[0], vectors[1], np.empty(LIMIT + 1))


@routine
def personalise(
    factors: Factors,
    sides: Integers,
    tastes: Tastes,
    customer: int,
    product: int,
    levels: Integers,
    ignorance: float,
    scores: Floats,
    probabilities: Floats,
    personal: Personal,
) -> float:
    """The experts' `ignorance`, `scores` and `probabilities` become the customer's own.

    It gives the first, and overwrites the others.
    """
    features, causes, figures = personal.features, personal.causes, factors.figures
    fill_vector(factors.vectors, sides, product, levels, features)
    causes[REPUTATION], features[0] = figures[_GAIN] * features[0], 1
    causes[PROFILE] = figures[_GAIN] * dot(features, tastes.vectors[customer, PRIOR])
    causes[HISTORY] = figures[_GAIN] * dot(features, tastes.vectors[customer, SHIFT])
    causes[EXPERTS] = 0
    for rating in range(len(scores)):
        causes[EXPERTS] += probabilities[rating] * factors.by_rating[_VALUE, rating]
    total = causes[EXPERTS] + causes[REPUTATION] + causes[PROFILE] + causes[HISTORY]
    low, high = figures[_LOW], figures[_HIGH]
    mean = within_scale(total, low, high, figures[_BELOW], figures[_ABOVE])
    causes[LIMIT] = mean - total

    uncertainty = _uncertainty(factors, tastes, customer, product, personal)
    sharpness = figures[_SHARPNESS] + figures[_IF_KNOWN] * (1 - uncertainty)
    for rating in range(len(scores)):
        scores[rating] += figures[_HABIT] * tastes.habits[customer, rating]
        scores[rating] -= sharpness * factors.by_rating[_SQUARE, rating]
    _tilt(scores, factors.by_rating[_STEP], (mean - low) / (high - low), probabilities)
    return float(figures[_EXPERTS_SHARE] * ignorance + (1 - figures[_EXPERTS_SHARE]) * uncertainty)


@routine
def _uncertainty(
    factors: Factors, tastes: Tastes, customer: int, product: int, personal: Personal
) -> float:
    """From 0 to 1: the effects' variance, as a share of a new customer's for a new product."""
    features, leverages, rows = personal.features, personal.leverages, factors.vectors.rows
    for at in range(len(features)):
        leverages[at] = features[at] * factors.variances[at]
    variance = prior = dot(features, leverages)
    if tastes.starts[customer] < tastes.starts[customer + 1]:
        for at in range(len(features)):
            leverages[at] = dot(features, tastes.covariances[customer, at])
        variance = dot(features, leverages)
    own, of_new = rows[row_of(factors.vectors, product), len(features)], rows[-1, len(features)]
    return float(min((variance + own) / (prior + of_new), 1.0))


@routine
def within_scale(mean: float, low: float, high: float, below: float, above: float) -> float:
    """Unchanged, but for a margin at each end in which means approach it and keep their order.

    >>> [round(within_scale(mean, 1, 5, 0.4, 0.4), 3) for mean in (3, 5, 9)]
    [3.0, 4.853, 5.0]
    """
    if mean < low + below:
        return float(low + below + below * np.expm1((mean - low - below) / below))
    if mean > high - above:
        return float(high - above - above * np.expm1((high - above - mean) / above))
    return float(mean)


@routine
def _tilt(scores: Floats, steps: Floats, wanted: float, probabilities: Floats) -> None:
    """The softmax of scores + θ · steps, with the θ that gives the `wanted` mean step.

    Of all probabilities with that mean, these are nearest to the scores' own. It is Newton's
    method on the mean's log-odds, kept within a bracket.
    """
    wanted = min(max(wanted, 1e-7), 1 - 1e-7)
    tilt, least, most, total = 0.0, -np.inf, np.inf, 1.0
    for _ in range(_MOST_STEPS):
        top, total, first, second = -np.inf, 0.0, 0.0, 0.0
        for at in range(len(scores)):
            top = max(top, scores[at] + steps[at] * tilt)
        for at in range(len(scores)):
            probabilities[at] = odds = np.exp(scores[at] + steps[at] * tilt - top)
            total, first = total + odds, first + odds * steps[at]
            second += odds * steps[at] ** 2
        mean = min(max(first / total, 1e-12), 1 - 1e-12)
        if abs(mean - wanted) <= _CLOSE_ENOUGH:
            break
        move = np.log(wanted * (1 - mean) / ((1 - wanted) * mean)) * mean * (1 - mean)
        move /= max(second / total - mean * mean, 1e-12)
        least, most = (tilt, most) if mean < wanted else (least, tilt)
        tilt += min(max(move, -_LONGEST_STEP), _LONGEST_STEP)
        tilt = tilt if least < tilt < most else (least + most) / 2
    for at in range(len(scores)):
        probabilities[at] /= total


@routine
def give_causes(
    factors: Factors,
    tastes: Tastes,
    customer: int,
    personal: Personal,
    probabilities: Floats,
    satisfying: Flags,
    because: Because,
    row: int,
) -> None:
    """After `personalise`. It names the past ratings that moved the expected rating most."""
    for cause in range(len(personal.causes)):
        because.causes[row, cause] = personal.causes[cause]
    effects, places, pasts = because.effects[row], because.products[row], because.ratings[row]
    count, gain = 0, factors.figures[_GAIN]
    for past in range(tastes.starts[customer], tastes.starts[customer + 1]):
        size = abs(gain * dot(personal.leverages, tastes.pulls[past]))
        count = keep_largest(effects, pasts, count, size, past)
    because.counts[row] = count
    because.other_counts[row] = tastes.starts[customer + 1] - tastes.starts[customer] - count
    # What speaks for a product is read first.
    direction = _direction(factors, probabilities, satisfying)
    for rank in range(count):
        effect = gain * dot(personal.leverages, tastes.pulls[pasts[rank]])
        keep_largest(effects, places, rank, direction * effect, pasts[rank])
    for rank in range(count):
        effects[rank] *= direction
        places[rank], pasts[rank] = tastes.products[places[rank]], tastes.ratings[places[rank]]


@routine
def _direction(factors: Factors, probabilities: Floats, satisfying: Flags) -> float:
    """1 if a higher expected rating is likelier to satisfy, or else -1."""
    if factors.figures[_DIRECTION]:
        return float(factors.figures[_DIRECTION])
    values, slope = factors.by_rating[_VALUE], 0.0
    mean = dot(probabilities, values)
    for rating in range(len(values)):
        slope += probabilities[rating] * (values[rating] - mean) * satisfying[rating]
    return -1.0 if slope < 0 else 1.0
