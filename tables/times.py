"""Reads when each row happened, however the table spells its times."""

import math
import re
from datetime import UTC, datetime
from itertools import compress

import numpy as np
from dateutil import parser

from needrate.common.arrays import Floats
from needrate.common.errors import NeedrateError
from needrate.common.values import as_numbers

from .numbering import Ids
from .table import Table
from .time_zones import UnclearZone, split_zone

SPREADSHEET_DAYS = range(32_874, 55_154)  # The years 1990 to 2050.

_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d\d|\d{4})\b")
_DATE_AND_CLOCK = re.compile(
    r"(\d\d?[-/.]\d\d?[-/.]\d{4}) ([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?"
)
_ROWS_AT_ONCE = 20_000
_UNIX_EPOCH = datetime(1970, 1, 1)
_SPREADSHEET_EPOCH = 25_569
_NO_DATE = datetime(1, 1, 1)


def times_of(table: Table, column: str) -> Floats:
    """Unix seconds, and minus infinity for a row with no time, which so counts as the oldest."""
    cells, place = table.columns[column], f'{table.source}, column "{column}"'
    seconds, numbers = np.empty(len(cells)), np.full(len(cells), np.nan)
    # In parts, since nearly every cell of a long log may differ.
    for start in range(0, len(cells), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        distinct = Ids.of(cells[rows])
        read = np.array([*map(_from_iso, distinct.ids), -np.inf])
        seconds[rows] = read[distinct.rows]
        if np.isnan(read).any():
            numbers[rows] = np.append(as_numbers(distinct.ids), np.nan)[distinct.rows]
    is_number = ~np.isnan(numbers)
    seconds[is_number] = _from_numbers(numbers[is_number])
    is_other = np.isnan(seconds)
    others = Ids.of(list(compress(cells, is_other.tolist())) if is_other.any() else [])
    day_first, days = _is_day_first(others.ids, place), dict[str, float]()
    read = np.array([_from_date_and_clock(text, day_first, place, days) for text in others.ids])
    seconds[is_other] = read[others.rows]
    return seconds


def _from_iso(text: str) -> float:
    """NaN unless it is written as 2031-03-01, perhaps with a time."""
    if text[4:5] != "-" or text.startswith("0001"):
        return math.nan
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return math.nan
    return time.timestamp() if time.tzinfo else (time - _UNIX_EPOCH).total_seconds()


def _from_date_and_clock(text: str, day_first: bool, place: str, days: dict[str, float]) -> float:
    """The general parser is slow, so for 3/1/2031 9:30 it reads each of the `days` once."""
    if not (found := _DATE_AND_CLOCK.fullmatch(text)):
        return _from_text(text, day_first, place)
    day, hours, minutes, seconds = found.groups("0")
    if day not in days:
        days[day] = _from_text(day, day_first, place)
    return days[day] + 3600 * int(hours) + 60 * int(minutes) + int(seconds)


def _from_numbers(numbers: Floats) -> Floats:
    """Stacked tables may differ in their units. Numbers that are no times still give an order."""
    for clock_digits in 0, 4, 6:
        numbers = _with_dates_read(numbers, clock_digits)
    for _ in ("milliseconds", "microseconds", "nanoseconds"):
        numbers = np.where(numbers >= 1e11, numbers / 1000, numbers)
    given = numbers[numbers < 1e8]
    if len(given) and given.min() >= SPREADSHEET_DAYS[0] and given.max() <= SPREADSHEET_DAYS[-1]:
        return np.where(numbers < 1e8, (numbers - _SPREADSHEET_EPOCH) * 86_400, numbers)
    return numbers


def _with_dates_read(numbers: Floats, clock_digits: int) -> Floats:
    """Such as 20310301 or 20310301093000, if all the numbers of that length are dates."""
    rows = (numbers >= 10 ** (7 + clock_digits)) & (numbers < 10 ** (8 + clock_digits))
    days, clocks = np.divmod(numbers[rows], 10**clock_digits)
    if not rows.any() or not 19_000_000 < days.min() <= days.max() < 21_000_000:
        return numbers
    hours, rest = np.divmod(clocks * 10 ** (6 - clock_digits), 10_000)
    minutes, seconds = np.divmod(rest, 100)
    distinct, positions = np.unique(days.astype(np.intp), return_inverse=True)
    texts = (f"{day // 10_000}-{day // 100 % 100:02}-{day % 100:02}" for day in distinct.tolist())
    starts = np.array(list(map(_from_iso, texts)))
    if np.isnan(starts).any() or hours.max() > 23 or max(minutes.max(), seconds.max()) >= 60:
        return numbers
    read = numbers.copy()
    read[rows] = starts[positions] + 3600 * hours + 60 * minutes + seconds
    return read


def _is_day_first(texts: list[str], place: str) -> bool:
    """01/02/2031 could be either, so the column's other dates must settle it."""
    dates = [match for match in map(_DAY_AND_MONTH.match, texts) if match]
    day_first = any(int(date[1]) > 12 or date[2] == "." for date in dates)
    month_first = any(int(date[3]) > 12 for date in dates)
    unclear = [date for date in dates if int(date[1]) != int(date[3])]
    if day_first == month_first and unclear:
        raise NeedrateError(
            f'{place}: nothing settles whether "{unclear[0].string}" has the day or the month'
            " first; write the dates as 2031-03-01"
        )
    return day_first


def _from_text(text: str, day_first: bool, place: str) -> float:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        time = _parsed(text, day_first and bool(_DAY_AND_MONTH.match(text)), place)
    if time.year == _NO_DATE.year:
        if text.startswith(("0000-00-00", "0001-01-01")) or text in ("NA", "NaT", "?", "-"):
            return -np.inf
        raise NeedrateError(
            f'{place}: "{text}" is not a time; write it as 2031-03-01, 2031-03-01T09:30Z or Unix'
            " seconds, or leave it empty"
        )
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _parsed(text: str, day_first: bool, place: str) -> datetime:
    """dateutil alone would reverse the sign of GMT+0100, and take EST for UTC."""
    try:
        bare, zone = split_zone(text)
        time: datetime = parser.parse(
            bare, default=_NO_DATE, dayfirst=day_first, tzinfos=_other_zone
        )
    except UnclearZone as name:
        raise NeedrateError(
            f'{place}: in "{text}", "{name}" does not name one time zone; write its offset,'
            " as in 2031-03-01T09:30+01:00"
        ) from None
    except (ValueError, OverflowError):
        return _NO_DATE
    return time.replace(tzinfo=zone) if zone else time


def _other_zone(name: str | None, offset: int | None) -> int | None:
    """For one that `split_zone` has left in the text."""
    if name and offset != 0:
        raise UnclearZone(name)
    return offset
