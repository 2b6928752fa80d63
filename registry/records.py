"""What the registry stores for a name, and under which keys. docs/formats.md describes both."""

import re
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, Field

from needrate.models.document import Quality
from needrate.models.errors import NeedrateError

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")

Action = Literal["publish", "activate", "rollback", "prune"]


class Keys:
    """The braces are a Redis hash tag, which keeps one name's keys in one slot."""

    def __init__(self, name: str) -> None:
        if not _NAME.fullmatch(name):
            raise NeedrateError(
                f'"{name}" can\'t name a model; use up to 100 letters, digits, dots, dashes and'
                " underscores, starting with a letter or digit"
            )
        prefix = f"needrate:1:{{{name}}}:"
        self.models = prefix + "models"
        self.versions = prefix + "versions"
        self.last_version = prefix + "last-version"
        self.deployment = prefix + "deployment"
        self.history = prefix + "history"
        self.changes = prefix + "changes"


NAMES_KEY = "needrate:1:names"


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class Pointer(BaseModel, frozen=True):
    """The digest tells versions apart even after a wiped Redis has restarted the numbers."""

    version: int
    digest: str


class Version(Pointer, frozen=True):
    published: datetime = Field(default_factory=_now)
    method: str
    experts: int
    rows: int | None
    held_back: Quality | None


class Deployment(BaseModel, frozen=True):
    live: Pointer
    earlier: tuple[int, ...] = ()
    """The versions that rollbacks will return to, the next one last."""


class Change(BaseModel, frozen=True):
    time: datetime = Field(default_factory=_now)
    action: Action
    version: int
