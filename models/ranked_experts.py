"""A model's experts, as people read them."""

from dataclasses import dataclass

from .experts import Expert
from .model import Model

_MOST_VALUES = 50


@dataclass(frozen=True)
class Listed:
    expert: Expert
    when: str
    favours: str
    strength: float
    """How hard it pulls, as a share of how hard the strongest does."""


def list_experts(model: Model) -> list[Listed]:
    """The strongest first."""
    document, fusion = model.document, model.predictor.fusion
    descriptions, labels = document.descriptions(_MOST_VALUES), document.ratings.labels
    return [
        Listed(document.experts[at], descriptions[at], labels[favoured], float(strength))
        for at, favoured, strength in zip(
            fusion.order,
            fusion.favours,
            fusion.strengths / fusion.strengths.max(initial=0),
            strict=True,
        )
    ]
