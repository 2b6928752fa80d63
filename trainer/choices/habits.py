"""What a log says of its customers' pasts in general, before any weight is fitted."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from needrate.models.choices.past import RECENCIES, ROLES

from .timeline import Timeline
from .weighing import USUAL_ROLES

_LEAST_ROLE_SHARE = 0.02


@dataclass(frozen=True)
class Habits:
    roles: list[int]
    """Those that are common enough for their weights to be learned. The first one's is 1."""
    recencies: int
    """How many of the first recencies the log can tell apart."""
    gaps: tuple[float, float]
    longest: int
    """The length of the longest pasts but a few."""

    @classmethod
    def of(cls, timeline: Timeline) -> Self:
        shares = np.bincount(timeline.roles, minlength=len(ROLES)) / len(timeline.roles)
        first, *others = np.argsort(-shares * (USUAL_ROLES > 0), kind="stable").tolist()
        return cls(
            roles=[first, *(role for role in others if shares[role] >= _LEAST_ROLE_SHARE)],
            recencies=1 if timeline.end is None else len(RECENCIES),
            gaps=timeline.gaps(),
            longest=max(int(np.quantile(timeline.actions.counts, 0.999)), 1),
        )
