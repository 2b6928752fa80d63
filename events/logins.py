"""Logging in: the event that merges a cookie into a customer."""

from typing import Annotated

from msgspec import Meta, Struct

from needrate.common.values import Id


class IdentifyEvent(Struct, gc=False):
    """Says that a guest has logged in. What they did as a guest then counts as the customer's."""

    customer_id: Annotated[Id, Meta(description="Who has logged in.")]
    previous_id: Annotated[
        Id, Meta(description="The id that they had as a guest, such as a cookie.")
    ]
