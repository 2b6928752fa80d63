"""The status of the live version and the latest tests. `rollout status --json` prints this."""

from collections.abc import Mapping

from pydantic import BaseModel

from needrate.common.errors import NeedrateError
from needrate.models.document import Quality
from needrate.registry.redis_client import translated_errors
from needrate.registry.registry import Registry
from needrate.rollout.counts import ArmMetrics
from needrate.store.progress import Progress
from needrate.stream.health.heartbeats import Process, running

from .standings import HoldoutStatus, RolloutStatus, Uncounted, has_satisfaction, holdout, rollouts
from .tally import Tally
from .troubles import of_processes, of_results, of_tests

_OUTCOMES = (
    "joined",
    "no prediction",
    "too late",
    "malformed",
    "outside the arms",
    "purchases",
    "skipped",
    "lost",
    "repeated",
    "views",
    "carts",
    "dislikes",
)
_ALWAYS_SHOWN = 4


class LiveStatus(Uncounted):
    version: int
    figures: ArmMetrics
    held_back: Quality | None
    has_ratings: bool = True


class Status(BaseModel):
    name: str
    live: LiveStatus
    rollout: RolloutStatus | None
    holdout: HoldoutStatus | None = None
    processes: list[Process]
    store: dict[str, int] = {}
    """What `monitor --remember` has made of the records that it read."""
    ratings: dict[str, int] = {}
    """What became of every record that the monitor has read from the feedback topic."""
    troubles: list[str] = []

    @property
    def is_monitored(self) -> bool:
        return any(process.role == "monitor" for process in self.processes)


def status(registry: Registry, rollout_id: str | None = None) -> Status:
    """With the latest rollout, or else the one with this id."""
    live, listed = registry.find(None), rollouts(registry, most=0 if rollout_id else 1)
    counts = Tally(registry, registry.keys.live).read().counts
    rollout = next((each for each in listed if rollout_id in (None, each.id)), None)
    if rollout_id and not rollout:
        raise NeedrateError(
            f'"{registry.name}" has no rollout "{rollout_id}"; see `needrate rollout list`'
        )
    processes, held = running(registry), holdout(registry)
    outcomes, stored = rating_outcomes(registry), Progress(registry).counts()
    is_testing = any(not test.ended for test in (*listed[:1], held) if test)
    troubles = [
        *of_processes(registry, processes, bool(stored or any(outcomes.values()) or is_testing)),
        *of_tests(registry.name, rollout, held),
        *of_results(registry, live),
    ]
    return Status(
        name=registry.name,
        live=LiveStatus(
            **dict(Uncounted.of(counts)),
            version=live.version,
            figures=counts.figures("live", has_satisfaction(live)),
            held_back=live.held_back,
            has_ratings=live.has_ratings,
        ),
        rollout=rollout,
        holdout=held,
        processes=processes,
        store=stored,
        ratings=outcomes,
        troubles=list(dict.fromkeys(troubles)),
    )


def rating_outcomes(registry: Registry) -> dict[str, int]:
    with translated_errors(registry.client):
        counts = registry.client.hmget(registry.keys.ratings, _OUTCOMES)
    named = zip(_OUTCOMES, counts, strict=True)
    return {outcome.replace(" ", "_"): int(count or 0) for outcome, count in named}


def describe_outcomes(outcomes: Mapping[str, int]) -> str:
    return "; ".join(
        f"{name.replace('_', ' ')}: {count:,}"
        for at, (name, count) in enumerate(outcomes.items())
        if count or at < _ALWAYS_SHOWN
    )
