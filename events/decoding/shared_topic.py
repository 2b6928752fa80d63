"""Tells feedback from profile events, on a topic that carries both."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from needrate.common.kinds import KINDS, meaning_of
from needrate.common.values import fold, to_text
from needrate.events.logins import is_login
from needrate.events.types import Rejection

from .limits import checked
from .mapping import FieldMapping

SKIPPED_RATING = Rejection("Skipped", "this is feedback, not a profile event")

_TELLING = (
    "rating",
    "value",
    "kind",
    "order",
    "profile",
    "history",
    "activity",
    "product",
    "products",
)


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
        """Feedback has a `rating`, `value`, `kind` or `order`, and no `profile` object, though
        `--field profile=.` makes the whole of any message its profile. A login is feedback too.
        """
        if is_login(message, among_others=True):
            return True
        mapping = self.mapping
        picked = mapping.pick(message, _TELLING)
        profile = picked.get("profile")
        if isinstance(profile, dict) and profile is not message:
            return False
        has_past = "history" in picked or "activity" in picked
        could_be_visit = profile is message or mapping.columns or has_past
        if "rating" in picked or ("value" in picked and (self.has_purchases or not could_be_visit)):
            return True
        if any(name in picked and name in mapping.fields for name in ("kind", "order")):
            return True
        if could_be_visit or not ("product" in picked or "products" in picked):
            return False
        if mapping:
            return meaning_of(to_text(picked.get("kind"))) in KINDS
        return "kind" in picked or "order" in picked

    def holds_rating(self, content: bytes) -> bool:
        message = checked(content, self.mapping.message, "")
        return not isinstance(message, Rejection) and self.is_rating(message)
