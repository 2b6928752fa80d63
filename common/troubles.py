"""What is wrong with a running process now. Its log, metrics, probes and heartbeat all say it."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from typing import Literal, TypeVar

log = logging.getLogger(__name__)

T = TypeVar("T")
Kind = Literal[
    "kafka",
    "input",
    "output",
    "commit",
    "schemas",
    "store",
    "redis",
    "model",
    "heartbeat",
    "rejects",
    "joins",
    "loss",
]

STALLS: frozenset[Kind] = frozenset({"kafka", "input", "output", "commit", "schemas", "store"})
"""These stop a stream."""
NOTICE_SECONDS = 600

_MOST_LOGGED = 20


def trying_again(error: Exception) -> str:
    return f"{error}; trying again"


class Trouble:
    """One thing that can go wrong. Each of its messages is logged once for as long as it lasts."""

    def __init__(self, kind: Kind, when_over: str = "") -> None:
        self.kind, self._when_over = kind, when_over
        self._message, self._until = "", 0.0
        self._logged: set[str] = set()
        self._occasions: set[tuple[str, str]] = set()

    @property
    def message(self) -> str:
        """Empty while all is well."""
        return self._message if time.monotonic() < self._until else ""

    def begin(self, message: str, seconds: float = math.inf, occasion: str = "") -> None:
        """`seconds` is for what has happened once, and can't be undone.

        Each `occasion` of that is reported once, however many notice it.
        """
        if (message, occasion) in self._occasions:
            return
        if occasion:
            self._occasions.add((message, occasion))
        if occasion or not self.message:
            self._logged.clear()
        self._message, self._until = message, time.monotonic() + seconds
        if message not in self._logged and len(self._logged) < _MOST_LOGGED:
            self._logged.add(message)
            log.log(logging.ERROR if self.kind == "loss" else logging.WARNING, "%s", message)

    def end(self) -> None:
        if self.message and self._when_over:
            log.info("%s", self._when_over)
        self._until = 0

    async def retry(
        self,
        attempt: Callable[[], Awaitable[T]],
        expected: type[Exception] | tuple[type[Exception], ...],
        describe: Callable[[Exception], str] = trying_again,
        pause_seconds: float = 1,
    ) -> T:
        """Repeats `attempt` while it raises what is `expected`. This trouble lasts until it works.

        `describe` words a failure. It gives nothing to keep quiet, and raises to give up.
        """
        while True:
            try:
                result = await attempt()
            except expected as error:
                if message := describe(error):
                    self.begin(message)
                await asyncio.sleep(pause_seconds)
            else:
                self.end()
                return result


class Troubles:
    def __init__(self) -> None:
        self._all: list[Trouble] = []
        self.loss = self.new("loss")

    def new(self, kind: Kind, when_over: str = "") -> Trouble:
        self._all.append(trouble := Trouble(kind, when_over))
        return trouble

    def current(self) -> dict[Kind, str]:
        found = {trouble.kind: text for trouble in self._all[::-1] if (text := trouble.message)}
        # With Kafka away, all else that concerns it only follows from that.
        hidden = STALLS - {"kafka", "schemas", "store"} if "kafka" in found else ()
        return {kind: message for kind, message in reversed(found.items()) if kind not in hidden}
