"""Notices when ratings can't meet their predictions, though every part is running."""

from collections.abc import Mapping, Sequence

from needrate.common.troubles import Troubles
from needrate.rollout.attribution import CLOCK_SKEW_MS
from needrate.stream.health.heartbeats import Process

_FEWEST_UNJOINED = 100
_FEWEST_EARLY = 20


class JoinWatch:
    """Many ratings have no prediction after a publish, or in a split. So that alone is no sign."""

    def __init__(self, troubles: Troubles, output_topic: str) -> None:
        self._topic, self._early = output_topic, 0
        self._elsewhere = troubles.new("joins", "Workers write where this monitor reads")
        self._clock, self._never = (troubles.new("joins", "Ratings join") for _ in range(2))

    def see_workers(self, processes: Sequence[Process]) -> None:
        """Another group may feed another pipeline."""
        workers = [process for process in processes if process.role == "worker"]
        astray = [worker for worker in workers if worker.topics.get("output") != self._topic]
        if groups := {worker.group for worker in workers if worker not in astray}:
            astray = [worker for worker in astray if worker.group in groups]
        if astray:
            self._elsewhere.begin(
                f'The worker {astray[0].place} writes to "{astray[0].topics.get("output")}",'
                f' but this monitor reads "{self._topic}"; give both the same --output-topic'
            )
        elif workers:
            self._elsewhere.end()

    def see_totals(self, outcomes: Mapping[str, int]) -> None:
        if outcomes["joined"]:
            self._never.end()
        elif outcomes["no_prediction"] >= _FEWEST_UNJOINED:
            self._never.begin(
                "No rating has joined a prediction yet; unless all are older than the predictions,"
                " check that both have the same customer and product ids"
            )

    def see_ratings(self, joined: int, early: int) -> None:
        """`early` ones are of a product that was served to their customer, but only afterwards."""
        self._early = 0 if joined else self._early + early
        if self._early < _FEWEST_EARLY:
            self._clock.end()
        else:
            self._clock.begin(
                f"Ratings are dated over {CLOCK_SKEW_MS // 60_000} minutes before their"
                " predictions, so they join none; check the clocks of the programs that write"
                " visits and ratings"
            )
