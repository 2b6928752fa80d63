"""Logging in: the event that merges a cookie into a customer."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta, Struct

from needrate.common.values import Id
from needrate.events.ids import customer_text

EXAMPLE = 'a login looks like {"customer_id": "c-42", "previous_id": "cookie-7"}'

_FIELDS = frozenset({"customer_id", "previous_id"})
_OF_FEEDBACK = frozenset({"rating", "value", "kind", "order"})


class IdentifyEvent(Struct, gc=False):
    """Says that a guest has logged in. What they did as a guest then counts as the customer's."""

    customer_id: Annotated[Id, Meta(description="Who has logged in.")]
    previous_id: Annotated[
        Id, Meta(description="The id that they had as a guest, such as a cookie.")
    ]


class Login(Struct, gc=False):
    kind: ClassVar[str] = "login"

    customer: str
    cookie: str
    time: int = 0
    """In Unix milliseconds, or 0 if it is unknown."""
    offset: int = 0

    @classmethod
    def of(cls, event: IdentifyEvent, longest_id: int) -> "Login":
        """Raises ValidationError for an id such as "null", which all guests would share."""
        ids = customer_text(event.customer_id) or "", customer_text(event.previous_id) or ""
        for field, text in zip(event.__struct_fields__, ids, strict=True):
            if not 0 < len(text) <= longest_id:
                raise msgspec.ValidationError(
                    f"`{field}` must be one person's id, of up to {longest_id:,} characters"
                )
        return cls(*ids)


def is_login(message: Mapping[str, Any], among_others: bool) -> bool:
    """`among_others`, such as a team's own events, a `previous_id` alone proves nothing.

    >>> login = {"customer_id": 7, "previous_id": "k", "page": "/login"}
    >>> is_login(login, False), is_login(login, True), is_login(login | {"rating": 5}, False)
    (True, False, False)
    """
    if "previous_id" not in message:
        return False
    given = {name for name, value in message.items() if value is not None}
    return given - {"event_id"} == _FIELDS if among_others else given.isdisjoint(_OF_FEEDBACK)
