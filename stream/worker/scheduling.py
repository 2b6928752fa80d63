"""Sizes each fetch by how long the last one took to score, and lets requests go first."""

import asyncio
import math
import time

_MOST_RECORDS = 2000
_BATCH_SECONDS = 0.1
_HURRIED_BATCH_SECONDS = 0.004
_HURRIED_FOR_SECONDS = 60
_REST_SECONDS = 0.02


class Pace:
    """Ranking a large catalogue can cost a thousand times what one prediction does. A batch of
    those must not hold up a reload, a probe or a shutdown.
    """

    def __init__(self) -> None:
        self._records = 16
        self._seconds_each = 1e-9
        self._last_request = -math.inf

    @property
    def records(self) -> int:
        is_hurried = time.monotonic() < self._last_request + _HURRIED_FOR_SECONDS
        seconds = _HURRIED_BATCH_SECONDS if is_hurried else _BATCH_SECONDS
        return max(min(int(seconds / self._seconds_each), self._records), 1)

    def note(self, records: int, seconds: float) -> None:
        # A fetch that was not full says little: its time is mostly what any batch costs.
        if records >= self.records or seconds > _BATCH_SECONDS:
            self._seconds_each = max(seconds / records, 1e-9)
            self._records = min(2 * max(records, 8), _MOST_RECORDS)

    def hurry(self) -> None:
        """A request has come, and each has to wait for the batch that is being scored."""
        self._last_request = time.monotonic()

    async def give_way(self) -> None:
        """While requests keep coming, a backlog rests between its batches."""
        if time.monotonic() < self._last_request + 2 * _HURRIED_BATCH_SECONDS:
            await asyncio.sleep(_REST_SECONDS)
