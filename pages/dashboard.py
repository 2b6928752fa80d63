"""A read-only page about one model. All that it shows comes from Redis."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from needrate.models import Model, NeedrateError
from needrate.models.listing import list_experts
from needrate.registry.rollouts import describe_share
from needrate.registry.store import Registry
from needrate.rollout.verdict import MEASURE_NAMES
from needrate.stream.monitor.count_store import CountStore, IntervalPoint
from needrate.stream.monitor.status import status
from needrate.stream.service import run_until_signalled
from needrate.stream.web import Http, listening

from .rendering import Axis, render

log = logging.getLogger(__name__)

_CHANGES_SHOWN = 100
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self';"
    " style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

Form = Mapping[str, str]


class Dashboard:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._load = lru_cache(1)(registry.load)

    def serve(self, http: Http) -> None:
        self._registry.existing_versions()  # A wrong name or address is an error now.
        run_until_signalled(self._serve(http))

    async def _serve(self, http: Http) -> None:
        app = web.Application()
        app.router.add_get("/", self._route(self._page))
        app.router.add_get("/standing", self._route(self._status))
        app.router.add_post("/answer", self._route(self._answer))
        app.router.add_get(
            "/dashboard.js", self._route(lambda _: render("dashboard.js"), "javascript")
        )
        async with listening(app, http) as address:
            log.info("The dashboard is at %s/", address)
            await asyncio.Future()

    def _route(self, show: Callable[[Form], str], kind: str = "html") -> Handler:
        async def handle(request: web.Request) -> web.Response:
            form = {name: str(value) for name, value in (await request.post()).items()}
            try:
                text, code = await asyncio.to_thread(show, form), 200
            except NeedrateError as error:
                text, code = render("trouble.html", name=self._registry.name, trouble=error), 503
            return web.Response(
                text=text, status=code, content_type=f"text/{kind}", headers=_HEADERS
            )

        return handle

    def _model(self) -> Model:
        return self._load(self._registry.find(None).pointer)

    def _page(self, _: Form) -> str:
        model = self._model()
        experts = list_experts(model)
        return render("dashboard.html", document=model.document, experts=experts, **self._facts())

    def _status(self, _: Form) -> str:
        return render("status.html", **self._facts())

    def _facts(self) -> dict[str, Any]:
        registry = self._registry
        current, points = status(registry), CountStore(registry, registry.keys.rollout).intervals()
        drift: dict[str, float] = {}
        for process in current.processes:
            drift |= {name: max(far, drift.get(name, 0)) for name, far in process.drift.items()}
        return {
            "status": current,
            "describe_share": describe_share,
            "measure_names": MEASURE_NAMES,
            "versions": registry.versions()[::-1],
            "history": registry.history()[: -_CHANGES_SHOWN - 1 : -1],
            "chart": _chart(points) if points else None,
            "drift": sorted(drift.items(), key=lambda entry: -entry[1]),
        }

    def _answer(self, form: Form) -> str:
        model = self._model()
        profile = {name.removeprefix("of:"): value for name, value in form.items()}
        (answer,) = model.predict([profile], top=5)
        typed = [name for name in answer["unknown"] if profile.get(name, "").strip()]
        return render("answer.html", predictions=answer["predictions"], unrecognised=typed)


def _chart(points: list[IntervalPoint]) -> dict[str, Any]:
    seconds = [(point.time - points[0].time).total_seconds() for point in points]
    units = [("Days", 86_400), ("Hours", 3600), ("Minutes", 60)]
    unit, length = next((each for each in units if seconds[-1] >= 4 * each[1]), ("Seconds", 1))
    times = [moment / length for moment in seconds]
    if len(points) == 1:  # A band needs two ends.
        points, times = points * 2, [0, 1]
    furthest = 1.1 * max(max(-point.interval.low, point.interval.high, 0.001) for point in points)
    return {
        "x": Axis(f"{unit} since the first verdict", 0, times[-1] or 1, "{:.3g}"),
        "y": Axis(
            "Candidate minus control",
            -furthest,
            furthest,
            "{:+.2f}" if furthest > 0.1 else "{:+.3f}",
        ),
        **{
            edge: [
                (time, getattr(point.interval, edge))
                for time, point in zip(times, points, strict=True)
            ]
            for edge in ("low", "difference", "high")
        },
    }
