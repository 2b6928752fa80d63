"""Sizes each fetch by how long the last one took to score."""

_MOST_RECORDS = 2000
_BATCH_SECONDS = 0.1


class Pace:
    """Ranking a large catalogue can cost a thousand times what one prediction does. A batch of
    those must not hold up a reload, a probe or a shutdown.
    """

    def __init__(self) -> None:
        self.records = 16

    def note(self, records: int, seconds: float) -> None:
        affordable = int(records * _BATCH_SECONDS / max(seconds, 1e-6))
        if affordable < records or records >= self.records:
            self.records = max(min(affordable, 2 * self.records, _MOST_RECORDS), 1)
