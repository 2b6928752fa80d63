"""Where the fields are in messages that a team already has: --field, --copy, --only and --unwrap.

The rules are written once, over columns. Whoever holds the messages gives a `ValuesAt`, be they
one object, a batch of structs or a table's rows.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import repeat
from typing import Any, ClassVar, Literal, Self, TypeVar

import msgspec

from needrate.common.values import Id, canonical, fold
from needrate.events.ids import NO_CUSTOMER, customer_text
from needrate.events.types import Rejection
from needrate.recommend.activity import Entry
from needrate.recommend.query import ListKind
from needrate.recommend.rules import Rules

from .paths import WHOLE_EVENT, KeyIds, at, framing_of_key, is_key_path, likely_path, shown

T = TypeVar("T")
Column = list[Any]
"""One value for each message."""
ValuesAt = Callable[[str], Column | None]
"""What the messages have at a path. It may give None if none of them has anything there."""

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
    "activity",
    "repeats",
    "rank_by",
    "list",
    "anchors",
    "offset",
    "rules",
    "passed_over",
    "placement",
    "slim",
    "rating",
    "value",
    "kind",
    "order",
    "list_id",
)
AMBIGUOUS: dict[str, Any] = {
    "activity": list[Id | Entry],
    "repeats": bool,
    "rank_by": Literal["score", "satisfaction"],
    "list": ListKind,
    "anchors": list[Id],
    "rules": Rules,
    "passed_over": dict[str, int],
    "slim": bool,
    "kind": Id,
    "order": Id,
    "list_id": Id,
}
"""The fields whose names a team's messages may use for something else, each with its type."""
COLUMN = "profile."
"""Starts the name of a field that is one column of the profile."""
SKIPPED = Rejection("Skipped", "--only leaves this event out")

STAND_INS = "history", "activity", "list", "anchors", "placement"
"""An event with one of these needs no profile."""

_COLUMNS_IF_FLAT = "slim", "repeats", "rank_by", "list", "anchors"
_NO_TEXT = frozenset({""})
_AVRO_TYPES = frozenset({"string", "int", "long", "float", "double", "boolean"})
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
_decode_envelope = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


@dataclass(frozen=True)
class FieldMapping:
    """An empty one, which is false, describes needrate's own events."""

    ID: ClassVar[str] = "customer_id"
    """The field that a key can give."""
    ATTRIBUTES: ClassVar[str] = "profile"

    fields: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By field, the paths to try in turn before the field's own name."""
    copy: Sequence[str] = ()
    only: Mapping[str, frozenset[str | None]] = field(default_factory=dict)
    """By path, its allowed values in canonical spelling. None allows a message to lack the path."""
    unwrap: str | None = None
    """A message that has an object under this name is only an envelope for that object."""

    def __bool__(self) -> bool:
        return bool(self.fields or self.copy or self.only or self.unwrap)

    @property
    def option(self) -> str:
        return "--field"

    @cached_property
    def columns(self) -> dict[str, Sequence[str]]:
        """By attribute, the paths to try in turn."""
        start = f"{self.ATTRIBUTES}."
        named = self.fields.items()
        return {name.removeprefix(start): paths for name, paths in named if name.startswith(start)}

    @cached_property
    def key_paths(self) -> list[str]:
        return list(filter(is_key_path, self.fields.get(self.ID, ())))

    @cached_property
    def is_flat(self) -> bool:
        return WHOLE_EVENT in self.fields.get("profile", ())

    def claims(self, name: str) -> bool:
        """Whether what is found for a field is surely meant for needrate."""
        return name in self.fields or not self

    def paths(self, name: str) -> tuple[str, ...]:
        if self.is_flat and name in _COLUMNS_IF_FLAT and name not in self.fields:
            return ()
        # A team's own are likelier to be Kafka's offset, and a slot of their own naming.
        if name in ("offset", "placement") and not self.claims(name):
            return ()
        return *self.fields.get(name, ()), name

    def whole_paths(self, name: str) -> set[str]:
        """From the top of a message, with or without its envelope."""
        starts = {"", f"{self.unwrap}." if self.unwrap else ""}
        paths = self.paths(self.ID if name == "customer_id" else name)
        return {start + path for start in starts for path in (name, *paths)}

    def values(
        self,
        name: str,
        values_at: ValuesAt,
        key_ids: Sequence[KeyIds] = (),
        paths: Sequence[str] | None = None,
    ) -> Column | None:
        """A field of each message: its first value, at the field's paths or else at these, that
        is neither null nor empty text. `key_ids` is empty, or has an entry for each message.
        """
        empty, first = NO_CUSTOMER if name == self.ID else _NO_TEXT, None
        for path in reversed(self.paths(name) if paths is None else paths):
            column = values_at(path)
            if key_ids and name == self.ID and path in self.key_paths:
                from_keys = [ids.get(path) for ids in key_ids]
                column = either(column, from_keys) if column else from_keys
            if column:
                first = [
                    later if value is None or (type(value) is str and value in empty) else value
                    for value, later in zip(column, first or repeat(None), strict=False)
                ]
        if first and name in AMBIGUOUS and not self.claims(name):
            return [value if _is_of_type(value, AMBIGUOUS[name]) else None for value in first]
        return first

    def column_values(self, values_at: ValuesAt) -> dict[str, Column]:
        """Of the attributes that have paths of their own."""
        return {
            name: column
            for name, paths in self.columns.items()
            if (column := self.values(self.ATTRIBUTES, values_at, paths=paths))
        }

    def skipped(self, values_at: ValuesAt, count: int) -> Iterator[int]:
        """The positions of those, among `count` messages, that --only leaves out."""
        for path in self.only:
            column = values_at(path) or [None] * count
            texts = {value for value in column if type(value) is str}
            allowed = {text for text in texts if self._allows(path, text)}
            for position, value in enumerate(column):
                if not (value in allowed if type(value) is str else self._allows(path, value)):
                    yield position

    def admits(self, message: object) -> bool:
        return not self.only or not list(self.skipped(_values_in(message), 1))

    def unwrapped(self, content: bytes) -> bytes:
        if not self.unwrap:
            return content
        inner = bytes(_decode_envelope(content).get(self.unwrap, b""))
        return inner if inner.startswith(b"{") else content

    def message(self, content: bytes) -> dict[str, Any]:
        """The object at which paths start."""
        return _decode_object(self.unwrapped(content))

    def pick(
        self, message: dict[str, Any], names: Iterable[str], key_ids: KeyIds | None = None
    ) -> dict[str, Any]:
        """Those of these fields that one message has."""
        values_at, ids = _values_in(message), [key_ids] if key_ids else ()
        return {
            name: column[0]
            for name in names
            if name in self.fields or name in message
            if (column := self.values(name, values_at, ids)) and column[0] is not None
        }

    def where_present(self) -> Self:
        """For two kinds of event at once: --only then binds only those that have its path."""
        return replace(self, only={path: allowed | {None} for path, allowed in self.only.items()})

    def decode(self, content: bytes, kind: type[T], key_ids: KeyIds | None = None) -> T | Rejection:
        """Raises what msgspec's own decoders do."""
        message = self.message(content)
        return self.convert(message, kind, key_ids) if self.admits(message) else SKIPPED

    def convert(self, message: dict[str, Any], kind: type[T], key_ids: KeyIds | None) -> T:
        picked = self.pick(message, FIELDS, key_ids)
        if self.columns:
            picked["profile"] = self._profile(picked.get("profile"), message)
        if not picked.keys().isdisjoint(STAND_INS):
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
        advice = f"; for such keys, add {self.option} {self.ID}={path}" * (
            path not in self.key_paths
        )
        if framing := framing_of_key(key):
            advice = f"; {framing}"
        return f"the key {shown(key)} does not fit {' or '.join(self.key_paths)}{advice}"

    def _allows(self, path: str, value: object) -> bool:
        return canonical(value) in self.only[path] or (value is None and None in self.only[path])

    def _profile(self, profile: object, message: object) -> object:
        if not isinstance(profile, dict):
            if profile not in (None, []) and "profile" in self.fields:
                return profile  # To be rejected.
            profile = {}
        found = self.column_values(_values_in(message))
        return with_columns(profile, {name: column[0] for name, column in found.items()})


@dataclass(frozen=True)
class UpdateMapping(FieldMapping):
    """Where an update of a customer or a product has its `id` and its `attributes`."""

    ID = "id"
    ATTRIBUTES = "attributes"

    owner: Literal["customer", "product"] = "customer"

    @property
    def option(self) -> str:
        return f"--{self.owner}-field"

    def id_in(self, message: object, key: bytes | None, key_ids: KeyIds) -> str | None:
        """None if no path gives one. Unless a path says otherwise, the key is then the id."""
        paths = self.fields.get(self.ID, ()) if key else self._id_paths
        (found,) = self.values(self.ID, _values_in(message), [key_ids], paths) or [None]
        return customer_text(found)

    def attributes_in(self, message: object) -> dict[str, Any]:
        """Unlike in a profile event, a null or empty text is passed on: it unsets its attribute."""
        usual = ["profile", WHOLE_EVENT] if self.owner == "customer" else [WHOLE_EVENT]
        objects = map(partial(at, message), self.fields.get(self.ATTRIBUTES, usual))
        whole = next((found for found in objects if isinstance(found, dict)), {})
        given = {name: value for name, value in whole.items() if name not in self._id_paths}
        values_at = _values_in(message)
        found = {
            name: next(filter(None, map(values_at, paths)), [None])[0]
            for name, paths in self.columns.items()
        }
        return with_columns(given, found)

    @cached_property
    def _id_paths(self) -> tuple[str, ...]:
        return *self.fields.get(
            self.ID, ()
        ), "customer_id" if self.owner == "customer" else "product"


def with_columns(profile: Mapping[str, Any], found: Mapping[str, Any]) -> dict[str, Any]:
    """A column that has a value replaces the profile's own entry, however that is cased."""
    given = {name: value for name, value in found.items() if value is not None}
    replaced = set(map(fold, given))
    return {name: value for name, value in profile.items() if fold(name) not in replaced} | given


def either(column: Column, otherwise: Column) -> Column:
    return [b if a is None else a for a, b in zip(column, otherwise, strict=True)]


def _is_of_type(value: object, kind: Any) -> bool:
    try:
        return value is not None and msgspec.convert(value, kind) is not None
    except msgspec.ValidationError:
        return False


def _values_in(message: object) -> ValuesAt:
    return lambda path: None if (value := at(message, path)) is None else [value]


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
