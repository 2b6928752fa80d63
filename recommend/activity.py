"""What a customer did, as an event or the store gives it."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

from msgspec import Meta, Struct

from needrate.common.kinds import KINDS, PURCHASE, RETURN, VIEW, Meaning, meaning_of, misplaced_kind
from needrate.common.values import Id, as_number, to_text

from .conditions import as_time
from .query import InvalidQuery

_SECONDS_FOR_EVER = 1e11

_NotTheKind = Annotated[Any, Meta(description="Refused if it stands in for a missing `kind`.")]


class Entry(Struct, gc=False):
    """One thing that the customer did. With no `kind` it is a view, or a purchase if it has an
    `order` or a `rating`. A negative `quantity` makes it a return.
    """

    product: Id
    kind: str | None = None
    time: float | str | None = None
    order: Id | None = None
    rating: Id | bool | None = None
    quantity: float | str | None = None
    type: _NotTheKind = None
    event: _NotTheKind = None
    action: _NotTheKind = None


class Activity(Struct, gc=False):
    """One customer's entries as columns, the oldest first."""

    products: list[Any] = []
    kinds: list[int] = []
    """Positions in KINDS."""
    times: list[float] = []
    """In Unix seconds, or NaN."""
    orders: list[str] = []
    """Empty where it is unknown."""
    ratings: list[Any] = []
    ignored_kinds: int = 0
    """How many more entries had a kind that counts for nothing, such as `begin_checkout`."""

    @classmethod
    def of(cls, entries: Sequence[Entry | Id], means: Mapping[str, Meaning]) -> Self:
        """Raises InvalidQuery for a kind, a time or a quantity that can't be read."""
        activity = cls()
        meanings: dict[str, Meaning | None] = {} if means else {kind: kind for kind in KINDS}
        for at, given in enumerate(entries):
            entry = given if isinstance(given, Entry) else Entry(given)
            order = "" if entry.order is None else to_text(entry.order)
            is_returned = entry.quantity is not None and _is_negative(entry.quantity, at)
            if not (word := entry.kind):
                kind = PURCHASE if order or is_returned or to_text(entry.rating) else VIEW
                if (entry.type or entry.event or entry.action) and (
                    problem := misplaced_kind(entry, KINDS[kind], means, is_returned)
                ):
                    raise InvalidQuery(f"`$.activity[{at}]` {problem}")
            else:
                if word not in meanings:
                    meanings[word] = meaning_of(word, means)
                if (meaning := meanings[word]) is None:
                    raise InvalidQuery(
                        f'`$.activity[{at}].kind` is "{word:.100}"; choose from {", ".join(KINDS)}'
                    )
                if meaning == "ignore":
                    activity.ignored_kinds += 1
                    continue
                kind = KINDS.index(meaning)
            activity.products.append(entry.product)
            activity.kinds.append(RETURN if is_returned and kind == PURCHASE else kind)
            activity.times.append(math.nan if entry.time is None else _seconds(entry.time, at))
            activity.orders.append(order)
            activity.ratings.append(entry.rating)
        return activity

    def __len__(self) -> int:
        return len(self.products)

    def latest(self, count: int) -> Self:
        columns: Any = self.products, self.kinds, self.times, self.orders, self.ratings
        return type(self)(*(column[-count:] for column in columns))


def _is_negative(quantity: float | str, at: int) -> bool:
    if math.isnan(number := as_number(quantity)) and to_text(quantity):
        raise InvalidQuery(f'`$.activity[{at}].quantity` is "{quantity!s:.100}"; give a number')
    return number < 0


def _seconds(time: float | str, at: int) -> float:
    if time == "":
        return math.nan
    seconds = as_number(time)
    if math.isnan(seconds) and math.isnan(seconds := as_time(time)):
        raise InvalidQuery(
            f'`$.activity[{at}].time` is "{time!s:.100}"; give Unix seconds, or a time such as'
            " 2031-03-01T09:30Z"
        )
    return unix_seconds(seconds)


def unix_seconds(time: float) -> float:
    """JavaScript and Kafka count milliseconds, and GA4 microseconds."""
    while abs(time) >= _SECONDS_FOR_EVER:
        time /= 1000
    return time
