"""When a visit was made. What a worker writes is dated when it scored, which may be much later."""

from typing import Any

from .fetched import milliseconds

VISIT_TIME_HEADER = "needrate_visit_time"
"""The timestamp of the profile event's record, as text."""
CLOCK_MS = 1000
"""How far apart well-kept clocks may be."""


def visit_ms(record: Any) -> int:
    """Of a prediction or an enriched record. 0 if the visit had no time, or an impossible one."""
    if (stated := dict(record.headers).get(VISIT_TIME_HEADER)) is None:
        return int(record.timestamp)
    visited = milliseconds(int(stated[:20])) if stated.isdigit() else 0
    return visited if visited <= record.timestamp + CLOCK_MS else 0
