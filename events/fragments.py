"""Writes JSON inside a kernel: ready-made fragments, and numbers.

Each routine writes into `out` from `at`, and gives where it ended. What does not fit is counted
but not written, so that the caller can try again with enough room.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from needrate.common.arrays import Integers, Octets
from needrate.common.kernels import instruction, routine, subroutine
from needrate.common.ragged import spliced, starts_of

_ZERO, _POINT, _MINUS, _COMMA = b"0.-,"
_DECIMALS, _STEPS = 4, 10_000
_SIGNIFICANT = 6
_LONGEST_NUMBER = 32
_MOST = 1e14
"""A larger number has no room for its decimals, and is written with an exponent."""


class Fragments(NamedTuple):
    starts: Integers
    octets: Octets

    @classmethod
    def of(cls, fragments: Sequence[bytes]) -> Self:
        octets = np.frombuffer(bytearray().join(fragments), np.uint8)
        return cls(starts_of(list(map(len, fragments))), octets)

    def updated(self, numbers: Integers, others: Self) -> Self:
        """The `numbers` rise. Those past the last are added."""
        return type(self)(
            *spliced(self.starts, self.octets, numbers, np.diff(others.starts), others.octets)
        )


@instruction
def copy_octets(target: Octets, at: int, source: Octets | bytes, start: int, count: int) -> None:
    target[at : at + count] = list(source[start : start + count])


@routine
def put(out: Octets, at: int, text: bytes) -> int:
    if at + len(text) <= len(out):
        copy_octets(out, at, text, 0, len(text))
    return at + len(text)


@routine
def size_of(fragments: Fragments, number: int) -> int:
    return int(fragments.starts[number + 1] - fragments.starts[number])


@routine
def put_fragment(out: Octets, at: int, fragments: Fragments, number: int) -> int:
    size = size_of(fragments, number)
    if at + size <= len(out):
        copy_octets(out, at, fragments.octets, fragments.starts[number], size)
    return at + size


@subroutine
def put_count(out: Octets, at: int, count: int) -> int:
    """With commas between the thousands."""
    if at + _LONGEST_NUMBER > len(out):
        return at + _LONGEST_NUMBER
    unit = 1
    while count >= 1000 * unit:
        unit *= 1000
    at = _put_digits(out, at, count // unit, 1)
    while unit > 1:
        count, unit, out[at] = count % unit, unit // 1000, _COMMA
        at = _put_digits(out, at + 1, count // unit, 3)
    return at


@subroutine
def put_number(out: Octets, at: int, number: float) -> int:
    """To four decimals, without needless zeros and never as -0.0. NaN is null."""
    if at + _LONGEST_NUMBER > len(out):
        return at + _LONGEST_NUMBER
    if not abs(number) < _MOST:
        return put_significant(out, at, number)
    steps = int(np.rint(number * _STEPS))
    out[at] = _MINUS
    return _put_decimal(out, at + (steps < 0), abs(steps), _STEPS, _DECIMALS)


@subroutine
def put_significant(out: Octets, at: int, number: float) -> int:
    """To six significant digits."""
    if at + _LONGEST_NUMBER > len(out):
        return at + _LONGEST_NUMBER
    if not np.isfinite(number):
        return put(out, at, b"null")
    if abs(number) < 1e-300:
        return put(out, at, b"0.0")
    out[at], power = _MINUS, int(np.floor(np.log10(abs(number))))
    at, digits = at + (number < 0), int(np.rint(abs(number) * 10.0 ** (_SIGNIFICANT - 1 - power)))
    if -_DECIMALS <= power <= 0:
        decimals = _SIGNIFICANT - 1 - power
        return _put_decimal(out, at, digits, 10**decimals, decimals)
    at = _put_decimal(out, at, digits, 10 ** (_SIGNIFICANT - 1), _SIGNIFICANT - 1)
    at = put(out, at, b"e-") if power < 0 else put(out, at, b"e")
    return _put_digits(out, at, abs(power), 1)


@routine
def _put_decimal(out: Octets, at: int, digits: int, unit: int, decimals: int) -> int:
    at = _put_digits(out, at, digits // unit, 1)
    out[at] = _POINT
    end = _put_digits(out, at + 1, digits % unit, decimals)
    while end > at + 2 and out[end - 1] == _ZERO:
        end -= 1
    return end


@routine
def _put_digits(out: Octets, at: int, number: int, fewest: int) -> int:
    count, ten = fewest, np.uint64(10)
    while number >= 10**count:
        count += 1
    rest = np.uint64(number)
    for place in range(at + count - 1, at - 1, -1):
        out[np.uint64(place)], rest = np.uint64(_ZERO) + rest % ten, rest // ten
    return at + count
