"""Where the fields are in messages that a team already has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from needrate.models.values import canonical

from .events import Rejection

T = TypeVar("T")

FIELDS = ("profile", "event_id", "customer_id", "product", "products", "top", "rating")
WHOLE_EVENT = "."
SKIPPED = Rejection("Skipped", "--only leaves this event out")
SKIPPED_RATING = Rejection("Skipped", "this is a rating, not a profile event")


@dataclass(frozen=True)
class FieldMapping:
    """An empty one, which is false, describes needrate's own events."""

    fields: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By field, the paths to try in turn before the field's own name."""
    copy: Sequence[str] = ()
    only: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """By path, its allowed values in canonical spelling."""
    only_where_present: bool = False
    """For two kinds of event at once: a condition then binds only those that have its path."""
    skips_ratings: bool = False
    """For reading profiles from a topic that has ratings too."""

    def __bool__(self) -> bool:
        return bool(self.fields or self.copy or self.only or self.skips_ratings)

    def paths(self, name: str) -> tuple[str, ...]:
        return *self.fields.get(name, ()), name

    def admits(self, message: object) -> bool:
        return all(self.allows(path, at(message, path)) for path in self.only)

    def allows(self, path: str, value: object) -> bool:
        return canonical(value) in self.only[path] or (value is None and self.only_where_present)

    def pick(self, message: object) -> dict[str, Any]:
        """The fields that a message has, under needrate's names."""
        picked = {}
        for name in FIELDS:
            for path in self.paths(name):
                if (value := at(message, path)) not in (None, ""):
                    picked[name] = value
                    break
        return picked

    def is_rating(self, message: object) -> bool:
        """Tells ratings from profile events, on a topic that carries both.

        A rating has a `rating` and no `profile` object, though `--field profile=.` makes the whole
        of any message its profile.
        """
        picked = self.pick(message)
        profile = picked.get("profile")
        return "rating" in picked and (profile is message or not isinstance(profile, dict))

    def decode(self, content: bytes, kind: type[T]) -> T | Rejection:
        """Raises what msgspec's own decoders do."""
        message = msgspec.json.decode(content, type=dict[str, Any])
        if not self.admits(message):
            return SKIPPED
        if self.skips_ratings and self.is_rating(message):
            return SKIPPED_RATING
        picked = self.pick(message)
        if self.copy:
            picked["copied"] = {path: at(message, path) for path in self.copy}
        return msgspec.convert(picked, kind)

    def hint(self, example: str) -> str:
        """How to end the message about an invalid event."""
        places = [f"{name} at {' or '.join(paths)}" for name, paths in self.fields.items()]
        return f"--field looks for {', '.join(places)}" if places else example


def at(message: Any, path: str) -> Any:
    """Dots lead into objects and lists, unless a key has them. None if there is nothing there."""
    if path == WHOLE_EVENT:
        return message
    if isinstance(message, dict) and message.get(path) is not None:
        return message[path]
    step, dot, rest = path.partition(".")
    if isinstance(message, dict):
        inner = message.get(step)
    elif isinstance(message, list) and step.isdecimal() and int(step) < len(message):
        inner = message[int(step)]
    else:
        return None
    return at(inner, rest) if dot else inner
