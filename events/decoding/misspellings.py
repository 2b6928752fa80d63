"""Notices a field that is nearly a known one, such as `ofset`."""

import logging
import re
import time
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from functools import lru_cache
from itertools import filterfalse, islice

import msgspec

from needrate.events.types import ProfileEvent, to_json
from needrate.recommend.rules import Rules

from .limits import checked
from .mapping import FieldMapping

log = logging.getLogger(__name__)

_LIKENESS = 0.8
_LONGEST_NAME = 30
_MOST_NAMES = 50
"""Of one event's unknown fields, so that a hostile one costs little."""
_QUIET_SECONDS = 10
_COMMON_NAMES = ("event",)
"""Near to a field, but far likelier to be a shop's own."""

_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def _letters(name: str) -> str:
    return re.sub(r"[-_\s]", "", name.casefold())


_BY_LETTERS = {_letters(name): name for name in ProfileEvent.__struct_encode_fields__}
_BY_LETTERS |= dict.fromkeys(map(_letters, Rules.__struct_fields__), "rules")
_BY_SORTED_LETTERS = {"".join(sorted(letters)): name for letters, name in _BY_LETTERS.items()}


@lru_cache(1 << 10)
def _likely_field(name: str) -> str | None:
    """
    >>> [_likely_field(name) for name in ("ofset", "customerId", "lsit", "pin", "timestamp")]
    ['offset', 'customer_id', 'list', 'rules', None]
    """
    if (letters := _letters(name)) in _COMMON_NAMES:
        return None
    if nearest := get_close_matches(letters, _BY_LETTERS, 1, _LIKENESS):
        return _BY_LETTERS[nearest[0]]
    return _BY_SORTED_LETTERS.get("".join(sorted(letters)))


class Misspellings:
    def __init__(self, mapping: FieldMapping) -> None:
        self._mapping = mapping
        paths = [*mapping.copy, *mapping.only, *(p for ps in mapping.fields.values() for p in ps)]
        first_steps = [path.partition(".")[0] for path in paths]
        self._known = frozenset([*ProfileEvent.__struct_encode_fields__, *paths, *first_steps])
        self._quiet_until: dict[str, float] = {}
        """By the field that was meant."""
        self.harmless: set[str] = set()
        """The first few unknown fields that resemble no known one."""

    def may_be_among(self, names: Collection[str]) -> bool:
        return any(len(name) <= _LONGEST_NAME and _likely_field(name) for name in self._new(names))

    def in_event(self, content: bytes) -> list[str]:
        """Logs them too, now and then. Beside the field that it resembles, a name is no slip."""
        if self._mapping.is_flat:  # Then any name may be a column of the profile.
            return []
        try:
            names = self._names(content)
        except ValueError:
            names = mended if isinstance(mended := checked(content, self._names, ""), dict) else {}
        misspelt = []
        for name in islice(self._new(names), _MOST_NAMES):
            meant = _likely_field(name) if len(name) <= _LONGEST_NAME else None
            if meant and meant not in names and meant not in self._mapping.fields:
                misspelt.append(name)
                self._warn(name, meant)
            elif not meant and len(name) <= _LONGEST_NAME and len(self.harmless) < _MOST_NAMES:
                self.harmless.add(name)
        return misspelt

    def _names(self, content: bytes) -> dict[str, msgspec.Raw]:
        return _decode_fields(self._mapping.unwrapped(content))

    def _new(self, names: Iterable[str]) -> Iterable[str]:
        return filterfalse(self._known.__contains__, names)

    def _warn(self, name: str, meant: str) -> None:
        if time.monotonic() > self._quiet_until.get(meant, 0):
            self._quiet_until[meant] = time.monotonic() + _QUIET_SECONDS
            log.warning(
                'The field %s is ignored; did you mean "%s"?', to_json(name).decode(), meant
            )
