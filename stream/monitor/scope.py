"""What is being counted: a rollout, a holdout, or else the live version."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from needrate.registry.documents import CountKeys, Deployment, Holdout, Keys
from needrate.rollout.assignment import arms
from needrate.rollout.counts import ARMS
from needrate.scoring.batch import SHORT_DIGEST

from .answers import Answer


@dataclass(frozen=True)
class Scope:
    id: str
    keys: CountKeys
    digests: dict[str, str]
    """By arm, as prediction events have them. A holdout takes any."""
    rollout: str | None = None
    since_ms: int = 0
    seed: str = ""
    share: float | None = None
    """These two are a split's."""
    is_holdout: bool = False
    beside: Holdout | None = None
    """A holdout that takes some customers out of this."""
    has_baseline: bool = False
    """Then it takes out both its groups."""

    @classmethod
    def of_versions(cls, deployment: Deployment, keys: Keys) -> Self:
        live, holdout = deployment.live.digest, deployment.running_holdout
        if not (rollout := deployment.running):
            return cls(live, keys.live, {"live": live[:SHORT_DIGEST]}, beside=holdout)
        tried = "shadow" if rollout.share is None else "candidate"
        pointers = {"control": rollout.control, tried: rollout.candidate}
        digests = {arm: pointer.digest[:SHORT_DIGEST] for arm, pointer in pointers.items()}
        split = int(rollout.started.timestamp() * 1000), rollout.seed, rollout.share
        return cls(
            rollout.id,
            keys.rollout,
            digests,
            rollout.id,
            *split,
            beside=holdout,
            has_baseline=bool(rollout.baseline),
        )

    @classmethod
    def of_holdout(cls, deployment: Deployment, keys: Keys) -> Self | None:
        if not (holdout := deployment.running_holdout):
            return None
        split = int(holdout.started.timestamp() * 1000), holdout.seed, holdout.share
        return cls(holdout.id, keys.holdout, dict.fromkeys(ARMS, ""), None, *split, is_holdout=True)

    @property
    def is_test(self) -> bool:
        return self.is_holdout or bool(self.rollout)

    def arm_of(self, answer: Answer) -> str | None:
        """The one that it counts for, if any."""
        if self.is_holdout:
            return answer.holdout_arm if answer.holdout == self.id else None
        is_counted = (
            answer.rollout == self.rollout and self.digests.get(answer.arm) == answer.digest
        )
        return answer.arm if is_counted else None

    def leaves_out(self, arm_ids: Sequence[str]) -> list[bool]:
        """Whether each is in none of its arms."""
        outside = [False] * len(arm_ids)
        if self.share:
            outside = [arm == "live" for arm in arms(self.seed, self.share, arm_ids)]
        if self.beside:
            taken = ARMS if self.has_baseline else ARMS[:1]
            held = arms(self.beside.seed, self.beside.share, arm_ids)
            outside = [is_out or arm in taken for is_out, arm in zip(outside, held, strict=True)]
        return outside
