"""The signs of life that a worker and a monitor share: metrics, probes and the heartbeat."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any, get_args

from aiohttp import web
from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Counter,
    Gauge,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)

from needrate.common.troubles import NOTICE_SECONDS, STALLS, Kind, Troubles
from needrate.stream.kafka.consumer import Consumer, Lags
from needrate.stream.kafka.private.faust_app import FetchApp

from .heartbeats import Process, Role

_BEATS_AVERAGED = 5
_FEWEST_JUDGED = 20
_REJECTED = {"worker": "events", "monitor": "ratings"}

disable_created_metrics()  # type: ignore[no-untyped-call]


class Health:
    def __init__(self, role: Role, model: str = "") -> None:
        self.role, self.troubles = role, Troubles()
        self.app: FetchApp | None = None
        self.other_reader: Consumer | None = None
        self.trials: dict[str, dict[str, int]] = {}
        self.registry = CollectorRegistry()
        self.up = self.gauge("server_up", "Whether a server answers.", "server")
        self._lag = self.gauge("lag", "Offsets not yet read.", "topic", "partition")
        self._trouble = self.gauge("trouble", "Whether something is wrong now.", "kind")
        self.gauge("running", "Always 1.", "role", "model").labels(role, model).set(1)
        self._last_event = 0.0
        self.gauge("last_event_timestamp_seconds", "When an event last came.").set_function(
            lambda: self._last_event
        )
        self.gauge("last_commit_timestamp_seconds", "When offsets were committed.").set_function(
            lambda: self.app.last_commit if self.app else 0
        )
        ProcessCollector(namespace="needrate", registry=self.registry)
        self._events = self._judged = self._rejected = 0
        self._last_rejection = ""
        self._rejects = self.troubles.new("rejects", f"Most {_REJECTED[role]} are accepted again")
        self._beats = deque([(time.monotonic(), 0)], _BEATS_AVERAGED + 1)

    def counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"needrate_{name}", meaning, labels, registry=self.registry)

    def gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"needrate_{name}", meaning, labels, registry=self.registry)

    def note_events(self, count: int, judged: int | None = None) -> None:
        """`judged` is how many of them count toward the share that is rejected, if not all."""
        self._judged += count if judged is None else judged
        if count:
            self._events, self._last_event = self._events + count, time.time()

    def note_rejected(self, count: int, example: str) -> None:
        self._rejected, self._last_rejection = self._rejected + count, example

    def lags(self) -> Lags:
        readers = self.app.reader if self.app else None, self.other_reader
        lags: Lags = {}
        for reader in filter(None, readers):
            lags |= {
                at: max(n, lags.get(at) or 0) for at, n in reader.lags.items() if n is not None
            }
        return lags

    def heartbeat(self, **details: Any) -> Process:
        self._beats.append(latest := (time.monotonic(), self._events))
        seconds, events = (a - b for a, b in zip(latest, self._beats[0], strict=True))
        self._judge_rejects()
        return Process(
            role=self.role,
            lag=sum(filter(None, self.lags().values())),
            rate=round(events / max(seconds, 1), 1),
            last_event=self._last_event or None,
            troubles={str(kind): text for kind, text in self.troubles.current().items()},
            trials=self.trials,
            **details,
        )

    def _judge_rejects(self) -> None:
        """By count and not by time, so that it works in a quiet shop too."""
        if max(self._judged, self._rejected) < _FEWEST_JUDGED:
            return
        if 2 * self._rejected >= self._judged:
            message = (
                f"Most {_REJECTED[self.role]} are rejected; mend what sends them, or any"
                f" --field. For example: {self._last_rejection:.500}"
            )
            self._rejects.begin(self._rejects.message or message, NOTICE_SECONDS)
        else:
            self._rejects.end()
        self._judged = self._rejected = 0

    def exposition(self) -> bytes:
        self._lag.clear()
        for partition, lag in self.lags().items():
            self._lag.labels(*partition).set(lag or 0)
        current = self.troubles.current()
        for kind in get_args(Kind):
            self._trouble.labels(kind).set(kind in current)
        return generate_latest(self.registry)

    def add_routes(
        self, app: web.Application, unready: Callable[[], str], before_metrics: Callable[[], None]
    ) -> None:
        """`unready` says why the process can't do its work yet, if it can't."""

        async def liveness(_: web.Request) -> web.Response:
            """An answer shows that this loop runs. The consumer has a loop of its own."""
            stuck = self.app and not await self.app.responds()
            return _verdict("the consumer's thread is stuck" if stuck else "")

        async def readiness(_: web.Request) -> web.Response:
            return _verdict(unready())

        async def stream_readiness(_: web.Request) -> web.Response:
            stalls = [text for kind, text in self.troubles.current().items() if kind in STALLS]
            if not (self.app and self.app.joined):
                stalls.append("the consumer group is not joined")
            return _verdict(unready() or next(iter(stalls), ""))

        async def metrics(_: web.Request) -> web.Response:
            before_metrics()
            headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
            return web.Response(body=self.exposition(), headers=headers)

        app.router.add_get("/healthz", liveness)
        app.router.add_get("/readyz", readiness)
        app.router.add_get("/readyz/stream", stream_readiness)
        app.router.add_get("/metrics", metrics)


def _verdict(problem: str) -> web.Response:
    return web.Response(text=f"{problem or 'ok'}\n", status=503 if problem else 200)
