"""From the registry's documents to what answers events."""

from collections.abc import Callable
from dataclasses import replace

from needrate.models import Model
from needrate.scoring.batch import Deployed, RunningHoldout, RunningRollout

from .documents import Deployment, Pointer, Rollout
from .registry import Registry


def deployed_now(registry: Registry, load: Callable[[Pointer], Model]) -> Deployed:
    """As workers have it, but for a candidate in shadow, whose lists nobody sees."""

    def loaded(pointer: Pointer) -> Deployed:
        return Deployed(registry.name, pointer.version, load(pointer))

    deployment = registry.deployment() or Deployment(live=registry.find(None).pointer)
    live, split = loaded(deployment.live), None
    if (rollout := deployment.running) and rollout.share is not None:
        is_live = rollout.candidate == deployment.live
        split = running_rollout(registry, rollout, live if is_live else loaded(rollout.candidate))
    placements, holdout = registry.placements.live(), running_holdout(deployment)
    return replace(live, rollout=split, placements=placements, holdout=holdout)


def running_rollout(registry: Registry, rollout: Rollout, candidate: Deployed) -> RunningRollout:
    placements = registry.placements.load(rollout.rules) if rollout.rules else None
    assignment = rollout.id, rollout.seed, rollout.share
    return RunningRollout(*assignment, candidate, rollout.baseline, placements)


def running_holdout(deployment: Deployment) -> RunningHoldout | None:
    if not (holdout := deployment.running_holdout):
        return None
    return RunningHoldout(holdout.id, holdout.seed, holdout.share, holdout.baseline)
