"""A merchandiser's rules, as an event or a placement gives them."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from needrate.common.values import Id

MAX_OFFSET = 1000

EmptyList = Annotated[list[Any], Meta(max_length=0)]
"""How PHP writes an empty object."""


class Boost(Struct, gc=False, forbid_unknown_fields=True):
    """Adds the logarithm of `by` to the score of the products that meet `where`."""

    where: dict[str, Any]
    by: Annotated[float, Meta(ge=1e-9, le=1e9)]


class Pin(Struct, gc=False, forbid_unknown_fields=True):
    """Puts a product in a place of the list. The first place is 1."""

    product: Id
    at: Annotated[int, Meta(ge=1, le=MAX_OFFSET)] = 1


class Rotation(Struct, gc=False, forbid_unknown_fields=True):
    """From the `after`th time that a product was passed over, each time buries it `by` more."""

    after: Annotated[int, Meta(ge=1, le=100)] = 3
    by: Annotated[float, Meta(ge=1e-9, le=1)] = 0.5


class Rules(Struct, gc=False, forbid_unknown_fields=True, omit_defaults=True):
    boost: Annotated[list[Boost], Meta(max_length=50)] = []
    pin: Annotated[list[Pin], Meta(max_length=100)] = []
    at_most: Annotated[dict[str, Annotated[int, Meta(ge=1)]], Meta(max_length=10)] | EmptyList = {}
    """By product column, how many products of the list may share a value."""
    variety: Annotated[float, Meta(ge=0, le=1)] = 0
    rotate: Rotation | None = None

    @property
    def needs_scores(self) -> bool:
        return bool(self.boost or self.variety or self.rotate)
