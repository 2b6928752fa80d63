"""Tells ratings and purchases from profile events, on a topic that carries both."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from needrate.common.values import fold
from needrate.events.types import Rejection

from .limits import checked
from .mapping import FieldMapping

SKIPPED_RATING = Rejection("Skipped", "this is a rating, not a profile event")


@dataclass(frozen=True)
class SharedTopic:
    mapping: FieldMapping
    has_purchases: bool = False
    """Whether a `value` makes a purchase even of an event that could be a visit's columns."""

    @classmethod
    def for_model(cls, mapping: FieldMapping, columns: Iterable[str]) -> Self:
        """A flat event's `value` is a purchase's, unless the model has a column of that name."""
        return cls(mapping, set(map(fold, mapping.paths("value"))).isdisjoint(map(fold, columns)))

    def is_rating(self, message: dict[str, Any]) -> bool:
        """Ratings and purchases have a `rating` or a `value`, and no `profile` object, though
        `--field profile=.` makes the whole of any message its profile.
        """
        picked = self.mapping.pick(message, ("profile", "history", "rating", "value"))
        profile = picked.get("profile")
        if isinstance(profile, dict) and profile is not message:
            return False
        could_be_visit = profile is message or self.mapping.columns or "history" in picked
        is_purchase = "value" in picked and (self.has_purchases or not could_be_visit)
        return "rating" in picked or is_purchase

    def holds_rating(self, content: bytes) -> bool:
        message = checked(content, self.mapping.message, "")
        return not isinstance(message, Rejection) and self.is_rating(message)
