"""The status of a rollout and of the live version, as text for a terminal."""

from collections.abc import Iterator, Mapping, Sequence

from needrate.registry.documents import Rollout
from needrate.registry.rollouts import describe_share
from needrate.rollout.measures import MEASURES
from needrate.rollout.verdict import BROKEN_BELOW
from needrate.store.progress import describe_counts
from needrate.stream.monitor.earnings import Earnings, ListTotals, ShopTotals
from needrate.stream.monitor.plain_words import finding
from needrate.stream.monitor.standings import HoldoutStatus, RolloutStatus, Standing, Uncounted
from needrate.stream.monitor.status import LiveStatus, Status, describe_outcomes

from .model_text import aligned

UNMONITORED = "No monitor is running, so nothing is being counted; start `needrate monitor {}`"

_ADVICE = {"better": "promote", "worse": "abort", "broken": "abort", "failing": "abort"}


def headline(name: str, version: int, rollout: Rollout | RolloutStatus) -> str:
    state = rollout.ending if isinstance(rollout, RolloutStatus) else rollout.state
    beside = f" with rules version {rollout.rules}" * bool(rollout.rules)
    beside += f" against {rollout.baseline}" * bool(rollout.baseline)
    return (
        f"Rollout {rollout.id} of {name}@{version}{beside} is {state},"
        f" with {describe_share(rollout.share)},"
        f" judged by {MEASURES[rollout.judge].name}{', automatically' if rollout.auto else ''}"
    )


def status_lines(status: Status) -> Iterator[str]:
    if status.rollout:
        yield from _rollout_lines(status.name, status.rollout)
    else:
        yield f'"{status.name}" has had no rollout'
    if status.holdout:
        yield ""
        yield from _holdout_lines(status.holdout)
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
    yield from _arm_lines(rollout, {**rollout.versions, "control": _control(rollout)})
    yield ""
    if rollout.value_cap:
        yield f"A customer's total value counts up to {rollout.value_cap:,.2f}"
    if rollout.sample_ratio_p is not None:
        yield f"Sample ratio: p = {rollout.sample_ratio_p:.2g} (broken below {BROKEN_BELOW:g})"
    yield _uncounted(rollout)
    yield ""
    if rollout.share is not None and any(
        arm.converted or arm.buyers for arm in rollout.arms.values()
    ):
        yield finding(rollout).headline
    yield rollout.explanation
    yield from filter(None, [rollout.outlook])
    if rollout.state == "paused":
        yield "Everyone gets the live version."
        yield f"Fix the cause, then run `needrate rollout resume {name}`."
    elif rollout.state != "running" and rollout.cause != rollout.explanation:
        yield (
            f"It was {rollout.state}: {rollout.cause}"
            if rollout.ending != "passed"
            else f"It passed: {rollout.cause}"
        )
    elif (
        rollout.state == "running"
        and not rollout.decide_by
        and (advice := _ADVICE.get(rollout.verdict))
    ):
        yield f"To act on that, run `needrate rollout {advice} {name}`."


def _control(rollout: RolloutStatus) -> object:
    return rollout.baseline or rollout.versions["control"]


def _arm_lines(test: Standing, versions: Mapping[str, object]) -> Iterator[str]:
    """Without the columns of what nobody has done."""
    arms = test.arms.values()
    columns = {
        "arm": list(test.arms),
        "version": [versions[arm] for arm in test.arms],
        "customers": [f"{arm.customers:,}" for arm in arms],
    }
    if any(arm.raters or arm.satisfaction is not None for arm in arms):
        columns["raters"] = [f"{arm.raters:,}" for arm in arms]
        columns["ratings"] = [f"{arm.ratings:,}" for arm in arms]
        columns["net satisfaction"] = [_figure(arm.satisfaction, "+.4f") for arm in arms]
        columns["Brier"] = [_figure(arm.brier) for arm in arms]
    for name in "clickers", "converted", "returners", "buyers":
        if any(counts := [getattr(arm, name) for arm in arms]):
            columns[name] = [f"{count:,}" for count in counts]
    if "buyers" in columns:
        columns["value"] = [_figure(arm.value, ",.2f") for arm in arms]
    yield from aligned([tuple(columns), *zip(*columns.values(), strict=True)], left=0)


def _holdout_lines(held: HoldoutStatus) -> Iterator[str]:
    period = f"since {held.started:%F}" + (f", until {held.ended:%F}" if held.ended else "")
    yield f"Holdout {held.id}, with {describe_share(held.share)}, {period}"
    yield from _arm_lines(held, {"control": held.baseline, "candidate": "any"})
    found = finding(held)
    yield from (found.headline, *found.details)


def earnings_lines(name: str, earnings: Earnings) -> Iterator[str]:
    by_place = earnings.totals_by(lambda row: (row.placement, row.arm))
    rows = [
        (
            *place,
            *(f"{n:,}" for n in (each.lists, each.clicks, each.orders)),
            f"{each.revenue:,.2f}",
        )
        for place, each in sorted(by_place.items())
    ]
    lists, shop = ListTotals.of(earnings.rows), ShopTotals.of(earnings.shop)
    yield f"From {earnings.first_day} to {earnings.last_day}, UTC"
    yield ""
    yield from aligned(
        [("placement", "arm", "lists", "clicks", "orders", "revenue"), *rows], left=0
    )
    yield ""
    yield (
        f"Sold through a list: {lists.revenue:,.2f} of the shop's {shop.revenue:,.2f}, in"
        f" {shop.orders_through_lists:,} of its {shop.orders:,} orders"
    )
    yield f"Views, carts and lines of orders that joined no list: {shop.unjoined:,}"
    if shop.unmatched_list_ids:
        yield f"With a list_id of no list that held the product: {shop.unmatched_list_ids:,}"
    yield f"Some of it would have sold anyway. `needrate rollout status {name}` shows the gain."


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
            _control(rollout),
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
