"""The loss of the held-back choices and its slopes, in one pass over the rivals.

A question's rows stay in the cache from their scores to their slopes. Each channel has a lane.
"""

from typing import NamedTuple

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers, Singles, SingleTable
from needrate.common.kernels import kernel, routine
from needrate.common.lanes import LANES, load, spread, store, total
from needrate.common.vector_math import asinh, exp, largest

_ROWS = 4
"""So many are multiplied at once, since each sum must wait for its last addition."""
_MOST_LOG_GAIN, _LOWEST_LOGIT = np.float32(12), np.float32(-40)


class Rows(NamedTuple):
    starts: Integers
    """By question, and then their end. The rest are by rival."""
    sums: SingleTable
    gains: SingleTable
    traits: SingleTable
    """In two times LANES columns."""
    is_wanted: Flags
    is_drawn: Flags


class Coefficients(NamedTuple):
    """Of the columns of `Rows`. The same record holds the loss's slopes in them."""

    sums: SingleTable
    gains: SingleTable
    channels: SingleTable
    """These three have a lane for each channel."""
    traits: SingleTable
    """By question."""
    offsets: Singles
    """By rival."""


@kernel
def loss_and_slopes(rows: Rows, shares: Floats, at: Coefficients, slopes: Coefficients) -> float:
    """`shares` says how much each of a question's wanted products counts. `slopes` starts at 0."""
    most, loss = 0, 0.0
    for question in range(len(shares)):
        most = max(most, rows.starts[question + 1] - rows.starts[question] + _ROWS)
    sums, gains = np.empty(most * LANES, np.float32), np.empty(most * LANES, np.float32)
    effects, logits = np.empty(most * LANES, np.float32), np.empty(most, np.float32)
    for question in range(len(shares)):
        start, end = rows.starts[question], rows.starts[question + 1]
        if not shares[question]:
            continue
        _multiply(rows.sums[start:end], at.sums, sums)
        _multiply(rows.gains[start:end], at.gains, gains)
        for cell in range((end - start) * LANES):
            gains[cell] = exp(min(max(gains[cell], -_MOST_LOG_GAIN), _MOST_LOG_GAIN))
            sums[cell] *= gains[cell]
            effects[cell] = asinh(sums[cell])
        low, high = load(at.traits, 2 * question), load(at.traits, 2 * question + 1)
        for row in range(start, end):
            plain = load(rows.traits, 2 * row) * low + load(rows.traits, 2 * row + 1) * high
            terms = plain + load(effects, row - start) * load(at.channels, 0)
            logits[row - start] = total(terms) + at.offsets[row]

        errors, flags = slopes.offsets[start:end], (rows.is_wanted[start:], rows.is_drawn[start:])
        loss += _softmax_loss(logits[: end - start], flags[0], flags[1], shares[question], errors)

        low = high = by_channel = spread(0.0)
        for row in range(start, end):
            error = spread(errors[row - start])
            low = low + error * load(rows.traits, 2 * row)
            high = high + error * load(rows.traits, 2 * row + 1)
            by_channel = by_channel + error * load(effects, row - start)
            store(effects, row - start, error * load(at.channels, 0))
        store(slopes.traits, 2 * question, low)
        store(slopes.traits, 2 * question + 1, high)
        store(slopes.channels, 0, load(slopes.channels, 0) + by_channel)
        for cell in range((end - start) * LANES):
            by_sum = effects[cell] / np.sqrt(np.float32(1) + sums[cell] * sums[cell])
            sums[cell], gains[cell] = by_sum * gains[cell], by_sum * sums[cell]
        _add_transposed(rows.sums[start:end], sums, slopes.sums)
        _add_transposed(rows.gains[start:end], gains, slopes.gains)
    return loss


@routine
def _softmax_loss(
    logits: Singles, is_wanted: Flags, is_drawn: Flags, share: float, errors: Singles
) -> float:
    """Each wanted product is to be picked from among itself and the drawn ones."""
    top, drawn, loss, pull = largest(logits), 0.0, 0.0, 0.0
    for row in range(len(logits)):
        errors[row] = exp(max(logits[row] - top, _LOWEST_LOGIT))
    for row in range(len(logits)):
        drawn += errors[row] * is_drawn[row]
    for row in range(len(logits)):
        if is_wanted[row]:
            among = drawn if is_drawn[row] else drawn + errors[row]
            loss += np.log(among) + top - logits[row]
            pull += 1 / among
    for row in range(len(logits)):
        chance = errors[row] * (pull if is_drawn[row] else 1 / (drawn + errors[row]))
        errors[row] = share * (chance - is_wanted[row])
    return share * loss


@routine
def _multiply(table: SingleTable, weights: SingleTable, products: Singles) -> None:
    last = len(table) - 1
    for row in range(0, len(table), _ROWS):
        second, third, fourth = min(row + 1, last), min(row + 2, last), min(row + 3, last)
        a = b = c = d = spread(0.0)
        for column in range(table.shape[1]):
            lanes = load(weights, column)
            a = a + lanes * spread(table[row, column])
            b = b + lanes * spread(table[second, column])
            c = c + lanes * spread(table[third, column])
            d = d + lanes * spread(table[fourth, column])
        store(products, row, a)
        store(products, row + 1, b)
        store(products, row + 2, c)
        store(products, row + 3, d)


@routine
def _add_transposed(table: SingleTable, errors: Singles, slopes: SingleTable) -> None:
    last = len(table) - 1
    for row in range(len(table), len(table) + _ROWS - 1):
        store(errors, row, spread(0.0))
    for row in range(0, len(table), _ROWS):
        second, third, fourth = min(row + 1, last), min(row + 2, last), min(row + 3, last)
        a, b = load(errors, row), load(errors, row + 1)
        c, d = load(errors, row + 2), load(errors, row + 3)
        for column in range(table.shape[1]):
            lanes = load(slopes, column) + a * spread(table[row, column])
            lanes = lanes + b * spread(table[second, column]) + c * spread(table[third, column])
            store(slopes, column, lanes + d * spread(table[fourth, column]))
