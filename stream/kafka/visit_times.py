"""When a visit was made. What a worker writes is dated when it scored, which may be much later."""

from typing import Any

from .records import milliseconds

VISIT_TIME_HEADER = "needrate_visit_time"
"""The timestamp of the profile event's record, as text."""


def visit_ms(record: Any) -> int:
    """Of a prediction or an enriched record. No visit comes after its answer."""
    stated = dict(record.headers).get(VISIT_TIME_HEADER) or b""
    visited = milliseconds(int(stated[:20])) if stated.isdigit() else 0
    return min(visited or record.timestamp, record.timestamp)
