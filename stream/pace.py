"""Sizes each fetch by how long the last one took to score."""

import time

_MOST_RECORDS = 2000
_BATCH_SECONDS = 0.1
_HURRIED_BATCH_SECONDS = 0.005
_HURRIED_FOR_SECONDS = 60


class Pace:
    """Ranking a large catalogue can cost a thousand times what one prediction does. A batch of
    those must not hold up a reload, a probe or a shutdown.
    """

    def __init__(self) -> None:
        self.records = 16
        self._hurried_until = 0.0

    def hurry(self) -> None:
        """Requests are coming in, and each has to wait for the batch that is being scored."""
        self._hurried_until = time.monotonic() + _HURRIED_FOR_SECONDS

    def note(self, records: int, seconds: float) -> None:
        allowed = (
            _HURRIED_BATCH_SECONDS if time.monotonic() < self._hurried_until else _BATCH_SECONDS
        )
        affordable = int(records * allowed / max(seconds, 1e-6))
        if affordable < records or records >= self.records:
            self.records = max(min(affordable, 2 * self.records, _MOST_RECORDS), 1)
