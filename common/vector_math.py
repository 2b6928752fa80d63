"""Routines that LLVM turns into vector instructions, which it can't do with the C library's.

`exp`, `log` and `asinh` are for singles, and are good to about their last digit.
"""

from typing import Any

import numpy as np

from .arrays import Floats, Singles
from .kernels import reduction, routine

Single = Any
"""A float32. An operation with a Python float would make it a double."""

_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_LN2, _LOG2_E = np.float32(np.log(2)), np.float32(1 / np.log(2))
_LEAST_EXPONENT, _MOST_SQUARED = np.float32(-87), np.float32(1e18)
_FRACTION_BITS = 23
_BITS_OF_ROOT_HALF = np.float32(0.5**0.5).view(np.int32)


def _series(function: Any, low: float, high: float, degree: int) -> tuple[Single, ...]:
    """Coefficients, the constant first. Rounded, so that every machine compiles the same."""
    fit = np.polynomial.Chebyshev.interpolate(function, degree, (low, high))
    return tuple(fit.convert(kind=np.polynomial.Polynomial).coef.round(8).astype(np.float32))


_EXP = _series(np.exp, -0.35, 0.35, 6)
_LOG = _series(lambda x: np.log1p(x) / x, 0.5**0.5 - 1, 2**0.5 - 1, 7)


@routine
def exp(x: Single) -> Single:
    """Of at most 88."""
    bounded = x if x > _LEAST_EXPONENT else _LEAST_EXPONENT
    power = np.floor(bounded * _LOG2_E + _HALF)
    r, c = bounded - power * _LN2, _EXP
    series = c[0] + r * (c[1] + r * (c[2] + r * (c[3] + r * (c[4] + r * (c[5] + r * c[6])))))
    two_to_the_power = np.int32((np.int32(power) + 127) << _FRACTION_BITS).view(np.float32)
    return series * two_to_the_power if x > _LEAST_EXPONENT else _ZERO


@routine
def log(x: Single) -> Single:
    """Of a positive, finite number."""
    bits = np.float32(x).view(np.int32)
    power = np.int32(np.int32(bits - _BITS_OF_ROOT_HALF) >> _FRACTION_BITS)
    r, c = np.int32(bits - (power << _FRACTION_BITS)).view(np.float32) - _ONE, _LOG
    series = c[3] + r * (c[4] + r * (c[5] + r * (c[6] + r * c[7])))
    return np.float32(power) * _LN2 + r * (c[0] + r * (c[1] + r * (c[2] + r * series)))


@routine
def asinh(x: Single) -> Single:
    size = abs(x) if abs(x) < _MOST_SQUARED else _MOST_SQUARED
    return np.copysign(log(size + np.sqrt(size * size + _ONE)), x)


@reduction
def dot(first: Floats | Singles, second: Floats | Singles) -> float:
    total = 0.0
    for at in range(len(first)):
        total += first[at] * second[at]
    return total


@routine
def largest(values: Singles) -> Single:
    """LLVM finds a maximum with vectors only among integers."""
    most = _ordered(np.float32(-np.inf).view(np.int32))
    for at in range(len(values)):
        most = max(most, _ordered(np.float32(values[at]).view(np.int32)))
    return np.int32(_ordered(most)).view(np.float32)


@routine
def _ordered(bits: np.int32) -> np.int32:
    """From a single's bits to an integer that sorts as the single does, and back."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@reduction
def _sum(values: Singles) -> Single:
    total = _ZERO
    for at in range(len(values)):
        total += values[at]
    return total


@routine
def log_sum_exp(values: Singles, room: Singles) -> float:
    """It works through `room`, so that no sum of singles is longer than that."""
    top, total = largest(values), 0.0
    if top == -np.inf:
        return -np.inf
    for start in range(0, len(values), len(room)):
        some = values[start : start + len(room)]
        for at in range(len(some)):
            room[at] = exp(some[at] - top)
        total += _sum(room[: len(some)])
    return float(top + np.log(total))
