"""The status of a rollout and of the live version, as text for a terminal."""

from collections.abc import Iterator, Sequence

from needrate.registry.documents import Rollout
from needrate.registry.rollouts import describe_share
from needrate.rollout.verdict import BROKEN_BELOW, MEASURE_NAMES
from needrate.store.progress import describe_counts
from needrate.stream.monitor.status import (
    LiveStatus,
    RolloutStatus,
    Status,
    Uncounted,
    describe_outcomes,
)

from .model_text import aligned

UNMONITORED = "No monitor is running, so nothing is being counted; start `needrate monitor {}`"

_ADVICE = {"better": "promote", "worse": "abort", "broken": "abort", "failing": "abort"}


def headline(name: str, version: int, rollout: Rollout | RolloutStatus) -> str:
    return (
        f"Rollout {rollout.id} of {name}@{version} is {rollout.state},"
        f" with {describe_share(rollout.share)},"
        f" judged by {MEASURE_NAMES[rollout.judge]}{', automatically' if rollout.auto else ''}"
    )


def status_lines(status: Status) -> Iterator[str]:
    if status.rollout:
        yield from _rollout_lines(status.name, status.rollout)
    else:
        yield f'"{status.name}" has had no rollout'
    if not status.rollout or status.rollout.state != "running":
        yield ""
        yield from _live_lines(status.name, status.live)
    yield ""
    yield f"Ratings read so far: {describe_outcomes(status.ratings)}"
    if status.store:
        yield f"Read for the store: {describe_counts(status.store)}"
    if not status.is_monitored:
        yield ""
        yield UNMONITORED.format(status.name)
    yield from (trouble for trouble in status.troubles if not trouble.startswith("No monitor"))


def _rollout_lines(name: str, rollout: RolloutStatus) -> Iterator[str]:
    yield headline(name, rollout.versions["candidate"], rollout)
    yield f"Started {rollout.started:%F %T} UTC, with the seed {rollout.seed}"
    yield ""
    rows = [
        (
            arm,
            rollout.versions[arm],
            *(f"{count:,}" for count in (figures.customers, figures.raters, figures.ratings)),
            _figure(figures.satisfaction, "+.4f"),
            _figure(figures.brier),
            *([f"{figures.buyers:,}", _figure(figures.value, ",.2f")] if rollout.value_cap else []),
        )
        for arm, figures in rollout.arms.items()
    ]
    header = ("arm", "version", "customers", "raters", "ratings", "net satisfaction", "Brier")
    yield from aligned(
        [(*header, *(["buyers", "value"] if rollout.value_cap else [])), *rows], left=0
    )
    yield ""
    if rollout.value_cap:
        yield f"A customer's total value counts up to {rollout.value_cap:,.2f}"
    if rollout.sample_ratio_p is not None:
        yield f"Sample ratio: p = {rollout.sample_ratio_p:.2g} (broken below {BROKEN_BELOW:g})"
    yield _uncounted(rollout)
    yield ""
    yield rollout.explanation
    yield from filter(None, [rollout.outlook])
    if rollout.state == "paused":
        yield "Everyone gets the live version."
        yield f"Fix the cause, then run `needrate rollout resume {name}`."
    elif rollout.state != "running" and rollout.cause != rollout.explanation:
        yield f"It was {rollout.state}: {rollout.cause}"
    elif (
        rollout.state == "running"
        and not rollout.decide_by
        and (advice := _ADVICE.get(rollout.verdict))
    ):
        yield f"To act on that, run `needrate rollout {advice} {name}`."


def list_lines(rollouts: Sequence[RolloutStatus]) -> Iterator[str]:
    header = (
        "id",
        "started (UTC)",
        "version",
        "against",
        "share",
        "customers",
        "difference",
        "judged by",
        "state",
    )
    rows = [
        (
            rollout.id,
            f"{rollout.started:%F %R}",
            rollout.versions["candidate"],
            rollout.versions["control"],
            "shadow" if rollout.share is None else f"{rollout.share * 100:g}%",
            f"{rollout.customers:,}",
            _figure(rollout.interval.difference if rollout.interval else None, "+.4f"),
            rollout.judge,
            rollout.summary,
        )
        for rollout in rollouts
    ]
    yield from aligned([header, *rows], left=2)


def _live_lines(name: str, live: LiveStatus) -> Iterator[str]:
    now = live.figures
    yield f"{name}@{live.version} is live: {now.customers:,} customers, {now.ratings:,} ratings"
    if not live.has_ratings:
        yield from ("It predicts no ratings, so it has no accuracy to show.", _uncounted(live))
        return
    measures = {
        "accuracy": "accuracy",
        "brier": "Brier",
        "rightly_recommended": "precision",
    }
    rows = [
        (words, _figure(getattr(now, field)), _figure(getattr(live.held_back, field, None)))
        for field, words in measures.items()
    ]
    yield from aligned([("", "served", "in training"), *rows], left=0)
    yield _uncounted(live)


def _uncounted(counts: Uncounted) -> str:
    rarer = {
        "skipped by --only or as not feedback": counts.skipped_ratings,
        "visitors dropped past --max-visitors": counts.dropped_visitors,
    }
    return (
        f"Events with no customer id: {_figure(counts.anonymous_share, '.1%')};"
        f" malformed feedback: {counts.malformed_ratings:,}"
    ) + "".join(f"; {words}: {count:,}" for words, count in rarer.items() if count)


def _figure(value: float | None, style: str = ".4f") -> str:
    return "-" if value is None else format(value, style)
