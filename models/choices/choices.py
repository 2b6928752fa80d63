"""The `choices` part of a model file. It holds products and groups, and no customer.

Weights go by name, and one that is left out is 0.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from needrate.common.arrays import Floats
from needrate.common.lanes import LANES
from needrate.models.attributes import Frozen
from needrate.models.blocks import Numbers
from needrate.models.experts.expert import Condition

from .past import RECENCIES, ROLES
from .terms import Vocabulary
from .traits import CONTEXTS, GAINS, OWN, SALES, TRAITS

Weights = dict[str, float]

LEAST_REPEAT_RATE = 0.05
"""A product is bought again if this share of its buyers come back to it."""


class Channel(Frozen):
    """One way to add up a customer's past. It adds weight × asinh(gain × sum) to a score."""

    weight: float
    recencies: Weights
    roles: Weights | None = None
    """In place of the model's."""
    gains: Weights = Field(default_factory=dict)
    """Their weighted sum is the logarithm of the gain."""
    words: float = 0
    """What a product's cosine with a past one adds to its strength as that one's neighbour."""
    itself: float = 0
    """A product's strength as its own neighbour."""


class Neighbours(Frozen):
    counts: Numbers
    """By product."""
    products: Numbers
    """Each product's together."""
    strengths: Numbers
    """Shape (neighbours, channels)."""


class Mix(Frozen):
    """The weights and the neighbours of a kind of list that goes by its anchors."""

    popularity: dict[str, Weights]
    channels: tuple[Channel, ...] = Field(min_length=1, max_length=LANES)
    neighbours: Neighbours
    is_often: Numbers
    """By neighbour, 1 if customers often had the two in one order. It may be empty."""


class ChoiceExpert(Frozen):
    """A group of visits, and how much more often it chooses some products than everyone does."""

    when: dict[str, Condition] = Field(min_length=1)
    customers: int
    products: Numbers
    lifts: Numbers
    """Logarithms."""


class Choices(Frozen):
    satisfaction_power: NonNegativeFloat
    end: float | None = None
    """When the training tables end, in Unix seconds."""
    gaps: tuple[PositiveFloat, PositiveFloat] = (1, 1)
    """The usual seconds between two looks, and between two orders."""
    longest: int = Field(1, ge=1)
    """A past with more products counts as being this long."""
    roles: Weights
    popularity: dict[str, Weights]
    """By context, the weight of each trait."""
    own: Weights = Field(default_factory=dict)
    channels: tuple[Channel, ...] = Field(min_length=1, max_length=LANES)
    expert_weights: Weights = Field(default_factory=dict)
    """By context."""
    experts: tuple[ChoiceExpert, ...] = ()
    sales: dict[str, Numbers]
    neighbours: Neighbours
    vocabulary: Vocabulary | None = None
    lists: dict[Literal["similar", "together"], Mix] = Field(default_factory=dict)

    def of_anchors(self, mix: Mix) -> Self:
        """These choices as they weigh anchors, which count as the purchases of one order."""
        shared = {"popularity", "channels", "neighbours"}
        fields = {"roles": {"purchase": 1.0}, "own": {}, "experts": (), "end": None, "lists": {}}
        return self.model_copy(update=fields | {name: getattr(mix, name) for name in shared})

    def bought_again(self) -> int:
        """How many products customers come back to."""
        return int(np.sum(self.sales.get("repeat rate", np.zeros(0)) >= LEAST_REPEAT_RATE))

    def check(self, products: int) -> None:
        """Raises ValueError unless it fits the rest of its model."""
        for mix in self.lists.values():
            self.of_anchors(mix).check(products)
            if mix.is_often.shape not in ((0,), mix.neighbours.products.shape):
                raise ValueError("a kind of list needs `is_often` for all its neighbours, or none")
        named: list[tuple[Iterable[str], Sequence[str]]] = [
            (self.roles, ROLES),
            (self.own, OWN),
            (self.sales, SALES),
            ([*self.popularity, *self.expert_weights], CONTEXTS),
            *((weights, TRAITS) for weights in self.popularity.values()),
            *((channel.recencies, RECENCIES) for channel in self.channels),
            *((channel.roles or (), ROLES) for channel in self.channels),
            *((channel.gains, GAINS) for channel in self.channels),
        ]
        for given, names in named:
            if unknown := set(given).difference(names):
                raise ValueError(f'the choices have "{min(unknown)}", which means nothing there')
        neighbours = self.neighbours
        columns = [neighbours.counts, *self.sales.values()]
        if any(column.shape != (products,) or column.min() < 0 for column in columns):
            raise ValueError("the choices need counts of 0 or more, one for each product")
        wholes = [neighbours.counts, neighbours.products, *(e.products for e in self.experts)]
        if any(each.ndim != 1 or (each.size and each.dtype.kind != "i") for each in wholes):
            raise ValueError("the choices need lists of whole numbers for products and counts")
        if any(((listed < 0) | (listed >= products)).any() for listed in wholes[1:]):
            raise ValueError(f"the choices need products from 0 to {products - 1}")
        count = len(neighbours.products)
        if neighbours.counts.sum() != count or not _fits(
            neighbours.strengths, count, len(self.channels)
        ):
            raise ValueError(
                "the choices need as many neighbours as they count, each with a strength for each"
                " channel"
            )
        for expert in self.experts:
            if not expert.lifts.shape == expert.products.shape == np.unique(expert.products).shape:
                raise ValueError(
                    "an expert on choices needs distinct products, and a lift for each"
                )
        if words := self.vocabulary:
            count = len(set(words.terms))
            if not (len(words.terms),) == (count,) == words.rarities.shape or not _fits(
                words.effects, count, 2
            ):
                raise ValueError(
                    "the choices need distinct terms, each with a rarity and two effects"
                )


def _fits(table: Floats, rows: int, columns: int) -> bool:
    """JSON can't say how wide a table with no rows is."""
    return table.shape == (rows, columns) or table.size == rows == 0


def vector(weights: Mapping[str, float], names: Sequence[str]) -> Floats:
    return np.array([weights.get(name, 0.0) for name in names])
