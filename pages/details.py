"""The facts of the operator's page: processes, the rollout, versions and drift."""

from datetime import UTC, datetime
from typing import Any

from needrate.registry.registry import Registry
from needrate.registry.rollouts import describe_share
from needrate.rollout.measures import MEASURES
from needrate.store.progress import describe_counts
from needrate.stream.monitor.plain_words import finding
from needrate.stream.monitor.standings import rollouts
from needrate.stream.monitor.status import describe_outcomes, status
from needrate.stream.monitor.tally import IntervalPoint, Tally

_CHANGES_SHOWN = 100
_ROLLOUTS_SHOWN = 30


def details(registry: Registry) -> dict[str, Any]:
    current, points = status(registry), Tally(registry, registry.keys.rollout).intervals()
    drift: dict[str, float] = {}
    for process in current.processes:
        drift |= {name: max(far, drift.get(name, 0)) for name, far in process.drift.items()}
    workers = [process for process in current.processes if process.role == "worker"]
    last = max((worker.last_event or 0 for worker in workers), default=0)
    listed = rollouts(registry, _ROLLOUTS_SHOWN)
    return {
        "status": current,
        "workers": workers,
        "last_event": last and datetime.fromtimestamp(last, UTC),
        "outcomes": describe_outcomes(current.ratings),
        "describe_share": describe_share,
        "finding": finding,
        "stored": describe_counts(current.store),
        "past": [each for each in listed if each.state not in ("running", "paused")],
        "measures": MEASURES,
        "versions": registry.versions()[::-1],
        "history": registry.history()[: -_CHANGES_SHOWN - 1 : -1],
        "chart": _chart(points) if points else None,
        "drift": sorted(drift.items(), key=lambda entry: -entry[1]),
    }


def _chart(points: list[IntervalPoint]) -> dict[str, Any]:
    seconds = [(point.time - points[0].time).total_seconds() for point in points]
    units = [("Days", 86_400), ("Hours", 3600), ("Minutes", 60)]
    unit, length = next((each for each in units if seconds[-1] >= 4 * each[1]), ("Seconds", 1))
    times = [round(moment / length, 3) for moment in seconds]
    if not times[-1]:  # A band needs two ends.
        points, times = [points[0], points[-1]], [0, 1]
    series = {
        edge: [getattr(point.interval, edge) for point in points]
        for edge in ("low", "difference", "high")
    }
    return {"kind": "band", "unit": f"{unit} since the first verdict", "times": times, **series}
