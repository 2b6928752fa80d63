"""Starting, changing and ending a rollout or a holdout. Each is one compare-and-set."""

import secrets
from typing import Any

from needrate.common.errors import NeedrateError
from needrate.recommend.query import Baseline
from needrate.rollout.measures import MEASURES, OF_RATINGS, Measure
from needrate.rollout.verdict import Step

from .documents import Holdout, Rollout, Schedule, State, Version, now
from .gate import broken_placements, rating_differences
from .registry import Registry
from .transaction import BY_HAND, Transaction

PASSED = "a split takes over from the shadow"

_RATED_SHARE = 0.2
"""Where less of a log is rated, too few customers rate for a verdict."""


class Rollouts:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def start(
        self,
        version: int,
        share: float | None,
        judge: Measure | None = None,
        auto: bool = False,
        seed: str | None = None,
        schedule: Schedule | None = None,
        baseline: Baseline | None = None,
        rules: int | None = None,
    ) -> Rollout:
        """With no share, the candidate runs in shadow. `rules` is a version of the placements."""
        name, is_about_lists = self._registry.name, bool(baseline or rules)
        if is_about_lists and (share is None or judge == "brier"):
            raise NeedrateError(
                "only what customers do can tell a baseline or other placements apart; give a"
                " --share, and another --judge than brier"
            )

        def change(transaction: Transaction) -> Rollout:
            candidate, live = self._registry.find(version), self._registry.find(None)
            if transaction.deployment and (other := transaction.deployment.unfinished):
                raise NeedrateError(
                    f"a rollout of {name}@{other.candidate.version} is {other.state}; end it with"
                    f" `needrate rollout promote {name}` or `needrate rollout abort {name}`"
                )
            if candidate.digest == live.digest and not is_about_lists:
                raise NeedrateError(
                    f"{name}@{version} is live already; publish the candidate with --no-activate,"
                    " or compare this one with --control bestsellers"
                )
            is_rated = candidate.has_ratings or live.has_ratings
            if is_rated and (differences := rating_differences(candidate, live)):
                raise NeedrateError(
                    f"{name}@{version} can't be compared, because {differences[0]}; train it on"
                    " the same scale, or make it live with `needrate activate`"
                )
            measure = measure_for(judge, share, live)
            rollout = Rollout(
                id=_new_id(),
                seed=seed or _new_id(),
                control=(candidate if baseline else live).pointer,
                candidate=candidate.pointer,
                share=share,
                judge="conversion" if measure == "brier" and is_about_lists else measure,
                auto=auto,
                schedule=schedule,
                baseline=baseline,
                rules=rules,
            )
            cause = f"{'retrain asked' if schedule else BY_HAND} for {describe_share(share)}"
            cause += f" of rules version {rules}" * bool(rules)
            cause += f", against {baseline}" * bool(baseline)
            transaction.begin_rollout(rollout, "start", cause)
            return rollout

        self._check(self._registry.find(version), baseline, rules)
        return self._registry.atomically(change)

    def _check(self, candidate: Version, baseline: Baseline | None, rules: int | None) -> None:
        registry, name = self._registry, f"{self._registry.name}@{candidate.version}"
        model = registry.load(candidate)  # Workers would refuse a damaged one.
        if baseline and not model.document.choices:
            raise _knows_no_sales(name)
        live = registry.placements.live()
        if rules and rules == live.version:
            raise NeedrateError(
                f"rules version {rules} is live already; store the placements to try with"
                " `needrate rules set --no-activate`"
            )
        placements = registry.placements.load(rules) if rules else live
        for lacked in sorted(live.by_name.keys() - placements.by_name.keys()):
            raise NeedrateError(
                f'rules version {rules} lacks the placement "{lacked}", so the candidate would'
                " reject its events; add it"
            )
        if placements.by_name:
            for problem in broken_placements(placements, model, registry.load(registry.find(None))):
                raise NeedrateError(
                    f"{name} can't be tried, because {problem}; change the placement with"
                    " `needrate rules set`"
                )

    def hold_out(self, share: float, baseline: Baseline) -> Holdout:
        def change(transaction: Transaction) -> Holdout:
            name, live = self._registry.name, self._registry.find(None)
            if transaction.deployment and transaction.deployment.running_holdout:
                raise NeedrateError(
                    f'"{name}" has a holdout; end it with `needrate rollout holdout {name} --end`'
                )
            if not self._registry.load(live).document.choices:
                raise _knows_no_sales(f"{name}@{live.version}")
            holdout = Holdout(id=_new_id(), seed=_new_id(), share=share, baseline=baseline)
            transaction.deploy(holdout=holdout)
            transaction.reset_counts(self._registry.keys.holdout, holdout.id)
            cause = f"{BY_HAND} that {describe_share(share)} gets {baseline}"
            transaction.record("holdout", live.version, cause)
            return holdout

        return self._registry.atomically(change)

    def end_holdout(self) -> None:
        def change(transaction: Transaction) -> None:
            live, deployment = self._registry.find(None), transaction.deployment
            if not (holdout := deployment and deployment.running_holdout):
                raise NeedrateError(f'"{self._registry.name}" has no holdout to end')
            transaction.deploy(holdout=holdout.model_copy(update={"ended": now()}))
            transaction.freeze_counts(self._registry.keys.holdout)
            transaction.record("holdout", live.version, f"{BY_HAND} to end it")

        self._registry.atomically(change)

    def ramp(self, share: float) -> Rollout:
        def change(transaction: Transaction) -> Rollout:
            name, current = self._registry.name, self._unfinished(transaction)
            if current.state == "paused":
                raise NeedrateError(f"it is paused; first run `needrate rollout resume {name}`")
            if share < (current.share or 0):
                raise NeedrateError(
                    f"the share is {current.share:g}, and a lower one would take customers out of"
                    f" their arms; run `needrate rollout abort {name}` and start again"
                )
            return self._ramp(transaction, current, share, f"{BY_HAND} for {describe_share(share)}")

        return self._registry.atomically(change)

    def _ramp(
        self, transaction: Transaction, current: Rollout, share: float, cause: str
    ) -> Rollout:
        if current.share is None:
            transaction.stop_rollout(current, "aborted", PASSED)
            asked = current.schedule.judge if current.schedule else None
            judge = measure_for(asked, share, self._registry.find(None))
            rollout = _restarted(current, share=share, judge=judge)
            transaction.begin_rollout(rollout, "start", cause)
        else:
            transaction.deploy(rollout=(rollout := current.model_copy(update={"share": share})))
            transaction.record("ramp", rollout.candidate.version, cause, rollout.id)
        return rollout

    def resume(self) -> Rollout:
        """The counts that caused the pause can't be trusted, so new ones begin under a new id."""

        def change(transaction: Transaction) -> Rollout:
            paused = self._unfinished(transaction)
            if paused.state != "paused":
                raise NeedrateError(f'the rollout of "{self._registry.name}" is not paused')
            transaction.begin_rollout(rollout := _restarted(paused), "resume", BY_HAND)
            return rollout

        return self._registry.atomically(change)

    def stop(self, state: State) -> Rollout:
        """End the running or paused rollout, at an operator's request."""
        return self._registry.atomically(
            lambda transaction: self._stop(
                transaction, self._unfinished(transaction), state, BY_HAND
            )
        )

    def take(self, rollout_id: str, step: Step) -> bool:
        """For the monitor, whose verdict is void if anyone has acted since it read the counts."""

        def change(transaction: Transaction) -> bool:
            running = transaction.deployment and transaction.deployment.running
            if not running or running.id != rollout_id:
                return False
            if step.action != "ramp":
                self._stop(transaction, running, step.action, step.cause)
                return True
            if step.share <= (running.share or 0):
                return False
            cause = f"{step.cause}, so it gets {describe_share(step.share)}"
            self._ramp(transaction, running, step.share, cause)
            return True

        return self._registry.atomically(change)

    def _stop(
        self, transaction: Transaction, rollout: Rollout, state: State, cause: str
    ) -> Rollout:
        transaction.stop_rollout(rollout, state, cause)
        if state == "promoted":
            transaction.make_live(rollout.candidate, "its rollout was promoted")
            if rollout.rules:
                self._registry.placements.promote(transaction, rollout.rules)
        return rollout

    def _unfinished(self, transaction: Transaction) -> Rollout:
        if transaction.deployment and (rollout := transaction.deployment.unfinished):
            return rollout
        name = self._registry.name
        self._registry.existing_versions()
        raise NeedrateError(
            f'"{name}" has no rollout under way; `needrate rollout status {name}` shows the last,'
            f" and `needrate rollout start {name} VERSION` begins one"
        )


def describe_share(share: float | None) -> str:
    return "a shadow" if share is None else f"a share of {share * 100:g}%"


def _knows_no_sales(name: str) -> NeedrateError:
    return NeedrateError(
        f"{name} has no choices, so it does not know what sells; train one with --customer and"
        " --product"
    )


def measure_for(asked: Measure | None, share: float | None, live: Version) -> Measure:
    if asked and asked not in OF_RATINGS and share is not None:
        return asked
    if not live.has_ratings:
        if share is not None and not asked:
            return "conversion"
        raise NeedrateError(
            "these models predict no ratings, so only what customers do can judge them; give a"
            " --share, and --judge conversion, value or clicks"
        )
    if share is not None and not asked and (live.rows or 0) < _RATED_SHARE * (live.log_rows or 0):
        return "conversion"
    if share is not None and live.ratings.satisfied:
        return asked or "satisfaction"
    if not asked or asked == "brier":
        return "brier"
    raise NeedrateError(
        f"nobody sees a shadow's predictions, so it can't change {MEASURES[asked].name}; give"
        " a --share, or --judge brier"
        if share is None
        else "these models have no satisfied ratings; train with --satisfied, or --judge brier"
    )


def _restarted(rollout: Rollout, **changes: Any) -> Rollout:
    kept = rollout.model_dump(exclude={"started", "state", "cause", "ended"})
    return Rollout(**kept | changes | {"id": _new_id()})


def _new_id() -> str:
    return secrets.token_hex(6)
