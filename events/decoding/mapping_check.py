"""Notices where --field, --only and --copy do not fit the events that come."""

import logging
from collections.abc import Collection, Iterable
from itertools import islice, takewhile

from needrate.common.values import fold

from .limits import checked
from .mapping import FIELDS, FieldMapping
from .paths import KEY_FORMS, at, framing_of_key, is_key_path, likely_path, paths_in, shown

log = logging.getLogger(__name__)

_FEEDBACK_ONLY = frozenset({"rating", "value", "kind", "order", "list_id"})
PROFILE_FIELDS = frozenset(FIELDS) - _FEEDBACK_ONLY
FEEDBACK_FIELDS = _FEEDBACK_ONLY | {"event_id", "customer_id", "product", "products"}

ENOUGH_EVENTS = 200
"""A stream never ends, so its paths are judged by this many events."""

_MOST_PATHS = 2000


class MappingCheck:
    """Each event is decoded once more, but only until every path has been found."""

    def __init__(self, mapping: FieldMapping, names: Collection[str]) -> None:
        """`names` are the fields that the caller reads. Only profile events have a --copy."""
        self._mapping, self._id = mapping, mapping.ID.replace("_", " ")
        self._missing = {
            f"{mapping.option} {name}": paths
            for name, paths in mapping.fields.items()
            if name.partition(".")[0] in names
            and not (name == mapping.ID and any(map(is_key_path, paths)))
        }
        # `--only PATH=` asks for the events that lack the path.
        self._needed = {
            f"--only {p}": [p] for p, allowed in mapping.only.items() if "" not in allowed
        }
        self._missing |= self._needed
        self._missing |= {f"--copy {path}": [path] for path in mapping.copy if "profile" in names}
        self._alike: set[str] = set()
        """Paths that events do have, and that end as a missing one does."""
        self._odd_key: str | None = None
        self._misfit: bytes | None = None
        self._misfits = self.events = 0

    def see(self, contents: Iterable[bytes]) -> None:
        for content in contents:
            if self._missing:
                if not isinstance(message := checked(content, self._mapping.message, ""), dict):
                    continue
                self._look_into(message)
            self.events += 1

    def see_text_key(self, key: bytes) -> None:
        """A key that was taken for the customer's id as it stands."""
        mapping = self._mapping
        if self._odd_key or mapping.key_paths:
            return
        if framing := framing_of_key(key):
            advice = f", though {framing}"
        elif path := likely_path(key):
            advice = f". To read the id in them, add {mapping.option} {mapping.ID}={path}"
        else:
            return
        self._odd_key = f"Keys such as {shown(key)} are taken whole as {self._id}s{advice}"

    def see_misfit(self, key: bytes) -> None:
        """A key that none of the key paths fits."""
        self._misfit = self._misfit or key
        self._misfits += 1

    @property
    def skips_every_event(self) -> bool:
        """Whether --only has a path that no event had."""
        return bool(self.events and self._needed.keys() & self._missing.keys())

    def findings(self) -> list[str]:
        return [*self.about_paths(), *self.about_keys()]

    def about_paths(self) -> list[str]:
        return [
            f"No event of {self.events:,} has a value at {' or '.join(paths)}, for {option}"
            + self._advice(paths)
            for option, paths in self._missing.items()
            if self.events
        ]

    def about_keys(self) -> list[str]:
        if self._misfit:
            problem = self._mapping.misfit(self._misfit)
            return [f"Keys that gave no {self._id}: {self._misfits:,}; {problem}"]
        return [self._odd_key] if self._odd_key else []

    def _look_into(self, message: object) -> None:
        self._missing = {
            option: paths
            for option, paths in self._missing.items()
            if all(at(message, path) is None for path in paths)
        }
        if self._missing and self.events < ENOUGH_EVENTS and len(self._alike) < _MOST_PATHS:
            ends = {_backwards(path)[0] for paths in self._missing.values() for path in paths}
            had = islice(paths_in(message), _MOST_PATHS)
            self._alike.update(path for path in had if _backwards(path)[0] in ends)

    def _advice(self, paths: Iterable[str]) -> str:
        shared = [
            (-_shared_steps(path, had), len(had), had) for path in paths for had in self._alike
        ]
        if shared and (best := min(shared))[0]:
            return f'; did you mean "{best[2][:200]}"?'
        if any(path.startswith("key:") for path in paths):
            return f"; only {self._mapping.ID} can come from the key, as one of {KEY_FORMS}"
        return ""


class MappingLog(MappingCheck):
    """For a command that never ends: it logs each finding once."""

    _spoke_of_keys = False

    def see(self, contents: Iterable[bytes]) -> None:
        if self.events < ENOUGH_EVENTS:
            super().see(islice(contents, ENOUGH_EVENTS - self.events))
            for finding in self.about_paths() if self.events == ENOUGH_EVENTS else ():
                log.warning("%s", finding)

    def see_text_key(self, key: bytes) -> None:
        super().see_text_key(key)
        self._speak_of_keys()

    def see_misfit(self, key: bytes) -> None:
        super().see_misfit(key)
        self._speak_of_keys()

    def _speak_of_keys(self) -> None:
        for finding in () if self._spoke_of_keys else self.about_keys():
            self._spoke_of_keys = True
            log.warning("%s", finding)


def _shared_steps(path: str, other: str) -> int:
    return sum(takewhile(bool, map(str.__eq__, _backwards(path), _backwards(other))))


def _backwards(path: str) -> list[str]:
    """A path's steps from the last, so spelled that main_use and mainUse are alike."""
    return fold(path).replace("_", "").split(".")[::-1]
