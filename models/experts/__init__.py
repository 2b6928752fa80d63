"""The experts: which are necessary for a row, and how their evidence is fused."""

from needrate.models.experts.expert import (
    Condition,
    Expert,
    Range,
    condition_allowing,
    describe,
    levels_meeting,
)
