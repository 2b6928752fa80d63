"""Shares the event loop between the stream and HTTP requests."""

import asyncio
import math
import time

from needrate.recommend.recommender import SLICE_SECONDS

_SHORT_SLICE_SECONDS = 0.003
_SHORT_FOR_SECONDS = 0.25
_BUSY_FOR_SECONDS = 0.008
_REST_SECONDS = 0.02


class Scheduler:
    """A request has to wait for the slice that is being scored, so requests go first."""

    def __init__(self) -> None:
        self._last_request = -math.inf

    def note_request(self) -> None:
        self._last_request = time.monotonic()

    def slice_seconds(self) -> float:
        """How long the stream's next slice may take."""
        return _SHORT_SLICE_SECONDS if self._within(_SHORT_FOR_SECONDS) else SLICE_SECONDS

    async def give_way(self) -> None:
        """Between two slices. While requests keep coming, the stream rests."""
        await asyncio.sleep(_REST_SECONDS if self._within(_BUSY_FOR_SECONDS) else 0)

    def _within(self, seconds: float) -> bool:
        return time.monotonic() < self._last_request + seconds
