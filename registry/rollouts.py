"""Starting, changing and ending a rollout. Each is one compare-and-set."""

import secrets
from typing import Any

from needrate.common.errors import NeedrateError
from needrate.rollout.verdict import MEASURE_NAMES, Measure, Step

from .documents import Rollout, Schedule, State, Version
from .gate import broken_placements, rating_differences
from .registry import Registry
from .transaction import BY_HAND, Transaction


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
    ) -> Rollout:
        """With no share, the candidate runs in shadow."""
        name = self._registry.name

        def change(transaction: Transaction) -> Rollout:
            candidate, live = self._registry.find(version), self._registry.find(None)
            if transaction.deployment and (other := transaction.deployment.unfinished):
                raise NeedrateError(
                    f"a rollout of {name}@{other.candidate.version} is {other.state}; end it with"
                    f" `needrate rollout promote {name}` or `needrate rollout abort {name}`"
                )
            if candidate.digest == live.digest:
                raise NeedrateError(
                    f"{name}@{version} is live already; publish the candidate with --no-activate"
                )
            is_rated = _has_ratings(candidate) or _has_ratings(live)
            if is_rated and (differences := rating_differences(candidate, live)):
                raise NeedrateError(
                    f"{name}@{version} can't be compared, because {differences[0]}; train it on"
                    " the same scale, or make it live with `needrate activate`"
                )
            rollout = Rollout(
                id=_new_id(),
                seed=seed or _new_id(),
                control=live.pointer,
                candidate=candidate.pointer,
                share=share,
                judge=measure_for(judge, share, live),
                auto=auto,
                schedule=schedule,
            )
            cause = f"{'retrain asked' if schedule else BY_HAND} for {describe_share(share)}"
            transaction.begin_rollout(rollout, "start", cause)
            return rollout

        registry = self._registry
        model = registry.load(registry.find(version))  # Workers would refuse a damaged one.
        if (placements := registry.placements.live()).by_name:
            for problem in broken_placements(placements, model, registry.load(registry.find(None))):
                raise NeedrateError(
                    f"{name}@{version} can't be tried, because {problem}; change the placement"
                    " with `needrate rules set`"
                )
        return self._registry.atomically(change)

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
            transaction.stop_rollout(current, "aborted", "a split takes over from the shadow")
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
            lambda transaction: _stop(transaction, self._unfinished(transaction), state, BY_HAND)
        )

    def take(self, rollout_id: str, step: Step) -> bool:
        """For the monitor, whose verdict is void if anyone has acted since it read the counts."""

        def change(transaction: Transaction) -> bool:
            running = transaction.deployment and transaction.deployment.running
            if not running or running.id != rollout_id:
                return False
            if step.action != "ramp":
                _stop(transaction, running, step.action, step.cause)
                return True
            if step.share <= (running.share or 0):
                return False
            cause = f"{step.cause}, so it gets {describe_share(step.share)}"
            self._ramp(transaction, running, step.share, cause)
            return True

        return self._registry.atomically(change)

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


def _stop(transaction: Transaction, rollout: Rollout, state: State, cause: str) -> Rollout:
    transaction.stop_rollout(rollout, state, cause)
    if state == "promoted":
        transaction.make_live(rollout.candidate, "its rollout was promoted")
    return rollout


def _has_ratings(version: Version) -> bool:
    return bool(version.ratings.labels) and not version.ratings.of_returns


def measure_for(asked: Measure | None, share: float | None, live: Version) -> Measure:
    if not _has_ratings(live):
        if share is not None and asked in (None, "value"):
            return "value"
        raise NeedrateError(
            "these models predict no ratings, so only what customers spend can judge them; give a"
            " --share, and --judge value"
        )
    if share is not None and live.ratings.satisfied:
        return asked or "satisfaction"
    if asked in (None, "brier") or (asked == "value" and share is not None):
        return asked or "brier"
    raise NeedrateError(
        f"nobody sees a shadow's predictions, so it can't change {MEASURE_NAMES[str(asked)]}; give"
        " a --share, or --judge brier"
        if share is None
        else "these models have no satisfied ratings; train with --satisfied, or --judge brier"
    )


def _restarted(rollout: Rollout, **changes: Any) -> Rollout:
    kept = rollout.model_dump(exclude={"started", "state", "cause", "ended"})
    return Rollout(**kept | changes | {"id": _new_id()})


def _new_id() -> str:
    return secrets.token_hex(6)
