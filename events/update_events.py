"""The events that change a stored product or customer."""

from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from needrate.common.values import Id


class ProductUpdate(Struct, gc=False):
    """Every other field sets the attribute of that name, and a null makes it unknown."""

    product: Id
    available: (
        Annotated[bool | float | str | None, Meta(description="Or the number in stock.")]
        | UnsetType
    ) = UNSET


class CustomerUpdate(Struct, gc=False):
    """Every other field sets the attribute of that name, and a null makes it unknown."""

    customer_id: Id
