"""Placements: the named lists of a shop's pages, and what an event that names one asks for."""

import hashlib
import math
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta, Struct

from needrate.common.errors import NeedrateError, suggest
from needrate.common.files import read_file
from needrate.common.values import Id
from needrate.recommend.conditions import AND
from needrate.recommend.query import LIST_KINDS, InvalidQuery, ListKind
from needrate.recommend.rules import Boost, Pin, Rotation, Rules

from .types import MAX_DEPTH, MAX_PRODUCTS, MAX_TOP

MAX_FILE_BYTES = 256 * 1024
CLOSED = "placement_closed"
"""What `ignored` counts for an event outside its placement's dates."""

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}")
_DAY_SECONDS = 86_400


class Layer(Struct, forbid_unknown_fields=True):
    """Fields of an event that hold between two dates: a placement's own, or a campaign's."""

    list_kind: ListKind | None = msgspec.field(default=None, name="list")
    top: Annotated[int, Meta(ge=1, le=MAX_TOP)] | None = None
    where: dict[str, Any] | None = None
    exclude: Annotated[list[Id], Meta(max_length=MAX_PRODUCTS)] | None = None
    repeats: bool | None = None
    rules: Rules | None = None
    since: Any = msgspec.field(default=None, name="from")
    until: Any = None

    def __post_init__(self) -> None:
        if self.begins >= self.ends:
            raise ValueError("`until` is not after `from`")

    @property
    def begins(self) -> float:
        return -math.inf if self.since is None else _unix_time(self.since, "from")

    @property
    def ends(self) -> float:
        if self.until is None:
            return math.inf
        return _unix_time(self.until, "until") + _DAY_SECONDS * (type(self.until) is date)

    def holds_at(self, now: float) -> bool:
        return self.begins <= now < self.ends

    def underlay(self, event: Any) -> None:
        """What the event says wins, but both filters and both sets of rules hold."""
        for name in "list_kind", "top", "repeats":
            if getattr(event, name) is None:
                setattr(event, name, getattr(self, name))
        if self.exclude:
            event.exclude = [*self.exclude, *(event.exclude or ())]
        if self.where:
            event.where = _both_filters(self.where, event.where or {})
        if self.rules:
            event.rules = _both_rules(self.rules, event.rules) if event.rules else self.rules


class Placement(Layer):
    campaign: Annotated[list[Layer], Meta(max_length=50)] = []

    def __post_init__(self) -> None:
        super().__post_init__()
        for at, campaign in enumerate(self.campaign):
            if campaign.ends <= self.begins or self.ends <= campaign.begins:
                raise ValueError(f"campaign[{at}] lies outside the placement's own dates")


_KEYS: dict[str, type[Struct]] = {
    "": Placement,
    "campaign": Layer,
    "rules": Rules,
    "boost": Boost,
    "pin": Pin,
    "rotate": Rotation,
}


@dataclass(frozen=True)
class Placements:
    by_name: Mapping[str, Placement] = field(default_factory=dict)
    text: str = ""
    """The file, as it was written."""
    version: int | None = None
    """In the registry."""

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()

    @cached_property
    def rotating(self) -> set[str]:
        """The names of those that rotate at some time."""
        return {
            name
            for name, placement in self.by_name.items()
            if any(each.rules and each.rules.rotate for each in (placement, *placement.campaign))
        }

    @classmethod
    def read(cls, path: Path) -> Self:
        if len(content := read_file(path)) > MAX_FILE_BYTES:
            raise NeedrateError(f"{path} is over {MAX_FILE_BYTES >> 10} KiB, too large for rules")
        try:
            return cls.parse(content.decode("utf-8-sig"), str(path))
        except UnicodeDecodeError:
            raise NeedrateError(f"{path} is not UTF-8; save it in that encoding") from None

    @classmethod
    def parse(cls, text: str, source: str, version: int | None = None) -> Self:
        try:
            tables = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise NeedrateError(f"{source} is not valid TOML: {error}") from None
        try:
            return cls({name: _placement(name, tables[name]) for name in tables}, text, version)
        except NeedrateError as error:
            raise NeedrateError(f"{source}: {error}") from None

    def find(self, name: str) -> Placement:
        if name in self.by_name:
            return self.by_name[name]
        advice = "there are none; store some with `needrate rules set`, or give a file of them"
        if self.by_name:
            advice = suggest(name[:100], self.by_name)
        raise InvalidQuery(f'`$.placement` is "{name:.100}", which is no placement; {advice}')

    def apply(self, event: Any, now: float) -> bool:
        """Fills in the event. Outside its placement's dates, gives False and asks for nothing."""
        placement = self.find(event.placement)
        if not placement.holds_at(now):
            event.product, event.products = None, []
            return False
        for layer in *reversed(placement.campaign), placement:
            if layer.holds_at(now):
                layer.underlay(event)
        return True

    def layers(self, now: float) -> Iterator[tuple[str, Layer]]:
        """Those that have not ended, each after its key in the file."""
        for name, placement in self.by_name.items():
            keyed = {f"{name}.campaign[{at}]": each for at, each in enumerate(placement.campaign)}
            for key, layer in {name: placement, **keyed}.items():
                if now < min(layer.ends, placement.ends):
                    yield key, layer


def _placement(name: str, table: object) -> Placement:
    if not isinstance(table, dict):
        raise NeedrateError(f"`{name:.100}` is in no placement; put it under one, such as [basket]")
    if not _NAME.fullmatch(name):
        raise NeedrateError(
            f'"{name:.100}" can\'t name a placement; use up to 100 letters, digits, dashes and'
            " underscores"
        )
    if _depth(table) > MAX_DEPTH:
        raise NeedrateError(f"`{name}` is nested more than {MAX_DEPTH} deep")
    try:
        return msgspec.convert(table, Placement)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
    place = place.rstrip("`")
    if unknown := re.fullmatch("Object contains unknown field `(.*)`", problem, re.DOTALL):
        keys = msgspec.structs.fields(_KEYS[place.rpartition(".")[2].partition("[")[0]])
        advice = suggest(unknown[1][:100], (key.encode_name for key in keys))
        raise NeedrateError(f'`{name}{place}` has the unknown key "{unknown[1]:.100}"; {advice}')
    if place.endswith(".list"):
        problem += f"; choose from {', '.join(LIST_KINDS)}"
    raise NeedrateError(f"`{name}{place}`: {problem.replace(' | null', '')}")


def _depth(value: object) -> int:
    depth, level = 0, [value]
    while level := [each for each in level if isinstance(each, dict | list)]:
        level = [x for each in level for x in (each.values() if isinstance(each, dict) else each)]
        depth += 1
    return depth


def _unix_time(given: object, key: str) -> float:
    if type(given) is date:
        return datetime.combine(given, time(), UTC).timestamp()
    if isinstance(given, datetime) and given.tzinfo:
        return given.timestamp()
    raise ValueError(
        f"`{key}` takes a day such as 2031-11-28, or a time with its offset such as"
        " 2031-11-28T09:00:00+01:00, without quotes"
    )


def _both_filters(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    both = {**over, **under}
    for column in under:
        if over.get(column) is not None:
            both[column] = {AND: [under[column], over[column]]}
    return both


def _both_rules(under: Rules, over: Rules) -> Rules:
    own = dict(over.at_most)
    caps = {name: min(most, own.get(name, most)) for name, most in dict(under.at_most).items()}
    return Rules(
        boost=under.boost + over.boost,
        pin=over.pin + under.pin,
        at_most=own | caps,
        variety=over.variety or under.variety,
        rotate=over.rotate or under.rotate,
    )
