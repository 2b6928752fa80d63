"""Fills in what an event leaves out, from what is remembered of its customer."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct, field

from needrate.common.lookup import Lookup
from needrate.events.decoding.mapping import with_columns
from needrate.models.history.packed import PackedHistory
from needrate.models.profiles import flattened, is_given


class Remembered(Struct, array_like=True, gc=False):
    attributes: dict[str, Any] = {}
    history: PackedHistory = field(default_factory=PackedHistory)
    """Purchases and then ratings, each with the oldest first."""


Recall = Callable[[Sequence[str]], Mapping[str, Remembered]]
"""Finds customers by their ids. One that is missing from its answer could not be read."""


def fill_in(event: Any, remembered: Remembered, products: Lookup) -> None:
    """What the event says wins. Events share what is remembered, so nothing may change it."""
    stored, own = remembered.attributes, event.profile
    if stored and own:
        given = {name: value for name, value in flattened(own).items() if is_given(value)}
        event.profile = with_columns(stored, given)
    else:
        event.profile = own or stored
    if not (history := remembered.history).ratings:
        return
    given = event.history
    event.history = _with_own(dict(history.entries()), given, products) if given else history


def _with_own(stored: dict[str, Any], own: dict[str, Any], products: Lookup) -> dict[str, Any]:
    """A product counts once, however the two spell it, and a purchase erases no rating."""
    rated = {products[name] for name, rating in own.items() if rating is not None}
    kept = {
        name: one for name, one in stored.items() if (at := products[name]) < 0 or at not in rated
    }
    return kept | {name: one for name, one in own.items() if one is not None or name not in kept}
