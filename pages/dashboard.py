"""A read-only page about one model. All that it shows comes from Redis."""

import asyncio
import json
import logging
import threading
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import Any
from urllib.parse import parse_qsl

from aiohttp import web
from aiohttp.typedefs import Handler

from needrate.common.errors import NeedrateError
from needrate.common.kinds import CART, DISLIKE, PURCHASE, RETURN, VIEW
from needrate.events.types import to_json
from needrate.models import Model
from needrate.recommend.query import DEFAULT_TOP
from needrate.registry.registry import Registry
from needrate.registry.rollouts import describe_share
from needrate.rollout.verdict import MEASURE_NAMES
from needrate.scoring.batch import Deployed, Message
from needrate.scoring.pipeline import Pipeline
from needrate.scoring.remembered import Remembered
from needrate.store.catalogue_follower import CatalogueFollower
from needrate.store.customers import CustomerStore
from needrate.store.progress import describe_counts
from needrate.stream.http.access import NEEDS_TOKEN
from needrate.stream.http.server import Http, listening
from needrate.stream.http.slow_clients import read_body
from needrate.stream.interaction_reader import labels_of
from needrate.stream.kafka.producer import now_ms
from needrate.stream.monitor.status import describe_outcomes, rollouts, status
from needrate.stream.monitor.tally import IntervalPoint, Tally
from needrate.stream.service import run_until_signalled

from .rendering import Axis, render

log = logging.getLogger(__name__)

_CHANGES_SHOWN = 100
_ROLLOUTS_SHOWN = 30
_DEEDS = {
    VIEW: "viewed",
    CART: "put in the cart",
    PURCHASE: "bought",
    RETURN: "returned",
    DISLIKE: "disliked",
}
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
        self._catalogue, self._following = CatalogueFollower(registry), threading.Lock()
        self._current: Deployed | None = None

    def serve(self, http: Http) -> None:
        self._registry.existing_versions()  # A wrong name or address is an error now.
        run_until_signalled(self._serve(http))

    async def _serve(self, http: Http) -> None:
        app = web.Application()
        app.router.add_get("/", self._route(self._page, trouble="dashboard.html"))
        app.router.add_get("/model", self._route(self._model_part))
        app.router.add_get("/standing", self._route(self._status))
        app.router.add_post("/answer", self._route(self._answer, has_token=bool(http.token)))
        app.router.add_get("/healthz", _health)
        app.router.add_get(
            "/dashboard.js", self._route(lambda _: render("dashboard.js"), "javascript")
        )
        async with listening(app, http) as address:
            log.info("The dashboard is at %s/", address)
            await asyncio.Future()

    def _route(
        self,
        show: Callable[[Form], str],
        kind: str = "html",
        has_token: bool = False,
        trouble: str = "trouble.html",
    ) -> Handler:
        explain = partial(render, trouble, name=self._registry.name)

        async def handle(request: web.Request) -> web.Response:
            form = dict(parse_qsl((await read_body(request)).decode(errors="replace")))
            try:
                if form.get("customer_id", "").strip() and not has_token:
                    text, code = explain(trouble=NEEDS_TOKEN), 403
                else:
                    text, code = await asyncio.to_thread(show, form), 200
            except NeedrateError as error:
                text, code = explain(trouble=error), 503
            return web.Response(
                text=text, status=code, content_type=f"text/{kind}", headers=_HEADERS
            )

        return handle

    def _model_today(self) -> Model:
        """With the store's catalogue, if there is one."""
        with self._following:
            model, last = self._model(), self._current
            is_same = last and model in (last.model, last.model.trained)
            self._catalogue.refresh()
            self._current = self._catalogue.current(
                last if last and is_same else Deployed("", None, model)
            )
            return self._current.model

    def _model(self) -> Model:
        return self._load(self._registry.find(None).pointer)

    def _page(self, _: Form) -> str:
        facts = self._facts() | self._model_facts()
        return render("dashboard.html", name=self._registry.name, trouble=None, **facts)

    def _model_part(self, _: Form) -> str:
        return render("model.html", **self._model_facts())

    def _model_facts(self) -> dict[str, Any]:
        model = self._load(live := self._registry.find(None).pointer)
        return {"version": live, "document": model.document, "experts": model.experts()}

    def _status(self, _: Form) -> str:
        return render("status.html", **self._facts())

    def _facts(self) -> dict[str, Any]:
        registry = self._registry
        current, points = status(registry), Tally(registry, registry.keys.rollout).intervals()
        drift: dict[str, float] = {}
        for process in current.processes:
            drift |= {name: max(far, drift.get(name, 0)) for name, far in process.drift.items()}
        workers = [process for process in current.processes if process.role == "worker"]
        last = max((worker.last_event or 0 for worker in workers), default=0)
        return {
            "status": current,
            "workers": workers,
            "last_event": last and datetime.fromtimestamp(last, UTC),
            "live_digest": registry.find(None).digest,
            "outcomes": describe_outcomes(current.ratings),
            "describe_share": describe_share,
            "stored": describe_counts(current.store),
            "past": rollouts(registry, _ROLLOUTS_SHOWN)[1:],
            "measure_names": MEASURE_NAMES,
            "versions": registry.versions()[::-1],
            "history": registry.history()[: -_CHANGES_SHOWN - 1 : -1],
            "chart": _chart(points) if points else None,
            "drift": sorted(drift.items(), key=lambda entry: -entry[1]),
        }

    def _stored(self, customer: str) -> Remembered:
        if (stored := CustomerStore(self._registry).recall([customer]).get(customer)) is None:
            raise NeedrateError(
                "this customer's record is damaged; `needrate load` their rows again"
            )
        return stored

    def _answer(self, form: Form) -> str:
        model, customer = self._model_today(), form.get("customer_id", "").strip()
        typed = {name[3:]: value for name, value in form.items() if name.startswith("of:")}
        stored, catalogue = self._stored(customer) if customer else Remembered(), model.catalogue
        visit = to_json({"customer_id": customer, "profile": typed})
        message = Message(visit, "dashboard", 0, timestamp=now_ms())
        list(
            Pipeline(recall=lambda _: {customer: stored}).run([message], Deployed("", None, model))
        )
        if message.rejection:
            raise NeedrateError(message.rejection.message)
        answer, past = json.loads(message.output), stored.activity
        history = [
            (
                catalogue.title(at) if (at := catalogue.lookup[name]) >= 0 else name,
                f"rated {rating}" if rating else _DEEDS[kind],
            )
            for name, kind, rating in zip(past.products, past.kinds, past.ratings, strict=True)
        ]
        return render(
            "answer.html",
            predictions=answer["predictions"],
            unrecognised=[name for name in answer["unknown"] if typed.get(name, "").strip()],
            is_cut=len(answer["predictions"]) == DEFAULT_TOP < len(catalogue),
            customer=customer,
            attributes=stored.attributes,
            history=history[::-1],
            has_ratings=bool(labels_of(model.document.ratings)),
        )


async def _health(_: web.Request) -> web.Response:
    return web.Response(text="ok\n")


def _chart(points: list[IntervalPoint]) -> dict[str, Any]:
    seconds = [(point.time - points[0].time).total_seconds() for point in points]
    units = [("Days", 86_400), ("Hours", 3600), ("Minutes", 60)]
    unit, length = next((each for each in units if seconds[-1] >= 4 * each[1]), ("Seconds", 1))
    times = [moment / length for moment in seconds]
    if len(points) == 1:  # A band needs two ends.
        points, times = points * 2, [0, 1]
    furthest = 1.1 * max(max(-point.interval.low, point.interval.high, 0.001) for point in points)
    return {
        "x": Axis(f"{unit} since the first verdict", 0, max(times[-1], 4), "{:.3g}"),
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
