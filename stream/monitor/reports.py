"""What the workers' heartbeats say of a rollout's candidate."""

from collections import Counter
from collections.abc import Sequence

from needrate.registry.documents import Rollout
from needrate.rollout.counts import Counts
from needrate.rollout.failures import notable_failures
from needrate.stream.health.heartbeats import Process


def with_reports(counts: Counts, rollout: Rollout, processes: Sequence[Process]) -> Counts:
    """The monitor's counts, and the candidate's failures and refusals."""
    reported, refusal = Counter[str](), f"Refused version {rollout.candidate.version}:"
    for process in processes:
        reported.update(process.trials.get(rollout.id, {}))
    refusals = sum(process.troubles.get("model", "").startswith(refusal) for process in processes)
    failures = notable_failures(reported)
    is_news = failures.get("candidate:failed", 0) >= counts["candidate:failed"]
    return Counts({**counts, **(failures if is_news else {}), "refusals": refusals})
