"""Whether the candidate answers at all. Its ratings can't show that: a failed event has none."""

from collections.abc import Mapping

from .counts import Counts

FEWEST_FAILURES = 10
"""With fewer, a rollout is held, but not withdrawn."""

_NOTABLE_SHARE = 0.02


def notable_failures(reported: Mapping[str, int]) -> dict[str, int]:
    """Of what workers have `tried` and `failed` in each arm, the counts that tell against the
    candidate. There are none unless it fails notably more often than control.
    """
    counts = Counts(reported)
    control, candidate = (
        counts.ratio(f"{arm}:failed", f"{arm}:tried") or 0 for arm in ("control", "candidate")
    )
    is_notable = candidate - control >= _NOTABLE_SHARE
    return {name: counts[name] for name in ("candidate:tried", "candidate:failed") if is_notable}


def is_failing(counts: Counts) -> bool:
    return bool(counts["refusals"]) or counts["candidate:failed"] >= FEWEST_FAILURES


def shortfall(counts: Counts, in_shadow: bool) -> str:
    """How the candidate falls short of answering its events, if it does."""
    if refusals := counts["refusals"]:
        return f"Workers that refuse to load the candidate: {refusals:,}. Their logs say why."
    if failed := counts["candidate:failed"]:
        return (
            f"The candidate failed on {failed:,} of {counts['candidate:tried']:,} events."
            " The workers' logs say why."
        )
    for unit in ("events", "customers") if in_shadow else ():
        answered, due = counts[f"shadow:{unit}"], counts[f"control:{unit}"]
        if answered < (1 - _NOTABLE_SHARE) * due:
            return (
                f"The candidate has answered only {answered:,} of {due:,} {unit}, so the rollout"
                " is held. If that lasts, read the workers' logs."
            )
    return ""
