"""Reads the zone at the end of a time, as JavaScript, Go, Java and people write it."""

import re
from contextlib import suppress
from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

_CLOCK = r"(?P<time>.*\d:\d\d(?:[.,]\d+)?(?: ?[AP]M\b)?)"
# A name after an offset only repeats it.
_WITH_OFFSET = re.compile(
    rf"{_CLOCK} ?(?:GMT|UTC)? ?(?P<sign>[+−-])(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?"
    r"(?P<year> \d{4})?(?: ?\(.*\)|\[.*]| [a-z]+| [+-]\d+)?(?: m=\S+)?",
    re.IGNORECASE,
)
_WITH_NAME = re.compile(
    rf"{_CLOCK} ?\(?(?![AP]M\b)(?P<name>[a-z]{{2,5}}|[a-z]+/[a-z_/-]+)\)?(?P<year> \d{{4}})?",
    re.IGNORECASE,
)
# CST, IST, BST and AST are left out, since each stands for several zones.
_HOURS = {
    **{"UTC": 0, "UT": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3},
    **{"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "HST": -10},
    **{"AKST": -9, "AKDT": -8, "BRT": -3, "MEZ": 1, "MESZ": 2, "MSK": 3, "SAST": 2, "SGT": 8},
    **{"HKT": 8, "JST": 9, "KST": 9, "AWST": 8, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
}


class UnclearZone(ValueError):
    pass


def split_zone(text: str) -> tuple[str, tzinfo | None]:
    """The time without its zone, and the zone if it has one."""
    if found := _WITH_OFFSET.fullmatch(text):
        offset = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"] or 0))
        zone: tzinfo = timezone(offset if found["sign"] == "+" else -offset)
    elif found := _WITH_NAME.fullmatch(text):
        zone = _named(found["name"])
    else:
        return text, None
    return found["time"] + (found["year"] or ""), zone


def _named(name: str) -> tzinfo:
    if name.upper() in _HOURS:
        return timezone(timedelta(hours=_HOURS[name.upper()]))
    if "/" in name:
        with suppress(ZoneInfoNotFoundError, ValueError, OSError):
            return ZoneInfo(name)
    raise UnclearZone(name)
