"""Where the fields are in messages that a team already has."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import msgspec

from needrate.common.values import canonical, fold
from needrate.events.ids import NO_CUSTOMER
from needrate.events.types import Rejection

from .keys import KeyIds, framing_of_key, is_key_path, likely_path, shown
from .paths import at

T = TypeVar("T")

FIELDS = (
    "profile",
    "event_id",
    "customer_id",
    "product",
    "products",
    "top",
    "history",
    "exclude",
    "where",
    "rating",
    "value",
)
COLUMN = "profile."
"""Starts the name of a field that is one column of the profile."""
SKIPPED = Rejection("Skipped", "--only leaves this event out")
SKIPPED_RATING = Rejection("Skipped", "this is a rating, not a profile event")

NO_TEXT = frozenset({""})
_AVRO_TYPES = frozenset({"string", "int", "long", "float", "double", "boolean"})
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
_decode_envelope = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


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
    has_purchases: bool = False
    """Whether a `value` makes a purchase even of an event that could be a visit's columns."""
    unwrap: str | None = None
    """A message that has an object under this name is only an envelope for that object."""

    def __bool__(self) -> bool:
        return bool(self.fields or self.copy or self.only or self.skips_ratings or self.unwrap)

    @cached_property
    def columns(self) -> dict[str, Sequence[str]]:
        """By column of the profile, the paths to try in turn."""
        named = self.fields.items()
        return {
            name.removeprefix(COLUMN): paths for name, paths in named if name.startswith(COLUMN)
        }

    @cached_property
    def key_paths(self) -> list[str]:
        return list(filter(is_key_path, self.fields.get("customer_id", ())))

    def paths(self, name: str) -> tuple[str, ...]:
        return *self.fields.get(name, ()), name

    def whole_paths(self, name: str) -> set[str]:
        """From the top of a message, with or without its envelope."""
        starts = {"", f"{self.unwrap}." if self.unwrap else ""}
        return {start + path for start in starts for path in self.paths(name)}

    def admits(self, message: object) -> bool:
        return all(self.allows(path, at(message, path)) for path in self.only)

    def allows(self, path: str, value: object) -> bool:
        return canonical(value) in self.only[path] or (value is None and self.only_where_present)

    def unwrapped(self, content: bytes) -> bytes:
        if not self.unwrap:
            return content
        inner = bytes(_decode_envelope(content).get(self.unwrap, b""))
        return inner if inner.startswith(b"{") else content

    def message(self, content: bytes) -> dict[str, Any]:
        """The object at which paths start."""
        return _decode_object(self.unwrapped(content))

    def pick(self, message: object, key_ids: KeyIds | None = None) -> dict[str, Any]:
        """The fields that a message has, under needrate's names."""
        picked = {}
        for name in FIELDS:
            if name == "customer_id":
                value = _first(message, self.paths(name), NO_CUSTOMER, key_ids)
            else:
                value = _first(message, self.paths(name))
            if value is not None:
                picked[name] = value
        return picked

    def is_rating(self, message: object) -> bool:
        """Tells ratings and purchases from profile events, on a topic that carries both.

        They have a `rating` or a `value`, and no `profile` object, though `--field profile=.` makes
        the whole of any message its profile.
        """
        picked = self.pick(message)
        profile = picked.get("profile")
        if isinstance(profile, dict) and profile is not message:
            return False
        could_be_visit = profile is message or self.columns or "history" in picked
        is_purchase = "value" in picked and (self.has_purchases or not could_be_visit)
        return "rating" in picked or is_purchase

    def for_model(self, columns: Iterable[str]) -> Self:
        """A flat event's `value` is a purchase's, unless the model has a column of that name."""
        is_column = not set(map(fold, self.paths("value"))).isdisjoint(map(fold, columns))
        return replace(self, has_purchases=self.has_purchases or not is_column)

    def decode(self, content: bytes, kind: type[T], key_ids: KeyIds | None = None) -> T | Rejection:
        """Raises what msgspec's own decoders do."""
        message = self.message(content)
        if not self.admits(message):
            return SKIPPED
        if self.skips_ratings and self.is_rating(message):
            return SKIPPED_RATING
        picked = self.pick(message, key_ids)
        if self.columns:
            picked["profile"] = self._with_columns(picked.get("profile"), message)
        if "history" in picked:  # It can stand in for the profile.
            picked.setdefault("profile", {})
        if self.copy:
            picked["copied"] = {path: at(message, path) for path in self.copy}
        try:
            return msgspec.convert(picked, kind)
        except msgspec.ValidationError as error:
            raise msgspec.ValidationError(f"{error}{_cause(picked, str(error))}") from None

    def hint(self, example: str) -> str:
        """How to end the message about an invalid event."""
        places = [f"{name} at {' or '.join(paths)}" for name, paths in self.fields.items()]
        return f"--field looks for {', '.join(places)}" if places else example

    def misfit(self, key: bytes) -> str:
        """What to say of a key that none of the key paths fits."""
        path = likely_path(key) or "key:text"
        advice = (
            "" if path in self.key_paths else f"; for such keys, add --field customer_id={path}"
        )
        if framing := framing_of_key(key):
            advice = f"; {framing}"
        return f"the key {shown(key)} does not fit {' or '.join(self.key_paths)}{advice}"

    def _with_columns(self, profile: object, message: object) -> object:
        if not isinstance(profile, dict):
            if profile not in (None, []) and "profile" in self.fields:
                return profile  # To be rejected.
            profile = {}
        found = {name: _first(message, paths) for name, paths in self.columns.items()}
        return with_columns(profile, found)


def with_columns(profile: Mapping[str, Any], found: Mapping[str, Any]) -> dict[str, Any]:
    """A column that has a value replaces the profile's own entry, however that is cased."""
    given = {name: value for name, value in found.items() if value is not None}
    replaced = set(map(fold, given))
    return {name: value for name, value in profile.items() if fold(name) not in replaced} | given


def _first(
    message: object,
    paths: Sequence[str],
    empty: frozenset[str] = NO_TEXT,
    key_ids: KeyIds | None = None,
) -> object:
    for path in paths:
        value = at(message, path)
        if value is None and key_ids:
            value = key_ids.get(path)
        if value is not None and (type(value) is not str or value not in empty):
            return value
    return None


def _cause(picked: Mapping[str, object], error: str) -> str:
    """Names the encodings that are known to put a wrong type into a field."""
    name = error.rpartition("`$.")[2].removesuffix("`")
    value = picked.get(name)
    if name == "profile" and isinstance(value, str) and value.lstrip().startswith("{"):
        return (
            "; the profile is JSON inside a string. If Debezium's MongoDB connector wrote it, add"
            " that connector's ExtractNewDocumentState transform, and use '--field profile=.'"
        )
    if isinstance(value, dict) and len(value) == 1 and (kind := min(value)) in _AVRO_TYPES:
        return (
            f'; Avro\'s JSON encoding wraps {name} in {{"{kind}": …}}, so end its path in .{kind}'
        )
    return ""
