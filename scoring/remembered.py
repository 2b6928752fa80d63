"""What is stored of a customer, and how it joins what their event says."""

from typing import Any

from msgspec import Struct, field

from needrate.common.lookup import Lookup
from needrate.common.profiles import flattened, is_given
from needrate.events.decoding.mapping import with_columns
from needrate.recommend.query import PackedHistory


class Remembered(Struct, array_like=True, gc=False):
    attributes: dict[str, Any] = {}
    history: PackedHistory = field(default_factory=PackedHistory)
    """Purchases and then ratings, each with the oldest first."""


def fill_in(event: Any, remembered: Remembered, products: Lookup) -> None:
    """What the event says wins. Events share what is remembered, so nothing may change it."""
    stored, profile = remembered.attributes, event.profile
    if stored and profile:
        given = {name: value for name, value in flattened(profile).items() if is_given(value)}
        event.profile = with_columns(stored, given)
    else:
        event.profile = profile or stored
    if not (history := remembered.history).ratings:
        return
    given = event.history
    event.history = _merged(dict(history.entries()), given, products) if given else history


def _merged(stored: dict[str, Any], given: dict[str, Any], products: Lookup) -> dict[str, Any]:
    """A product counts once, however the two spell it, and a purchase erases no rating."""
    rated = {products[name] for name, rating in given.items() if rating is not None}
    kept = {
        name: rating
        for name, rating in stored.items()
        if (at := products[name]) < 0 or at not in rated
    }
    return kept | {
        name: rating for name, rating in given.items() if rating is not None or name not in kept
    }
