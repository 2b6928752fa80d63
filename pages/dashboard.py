"""Read-only pages about one model: the owner's, and the operator's. Both come from Redis."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from functools import partial
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qsl

from aiohttp import web
from aiohttp.typedefs import Handler

from needrate.common.errors import NeedrateError
from needrate.registry.registry import Registry
from needrate.stream.http.access import NEEDS_TOKEN
from needrate.stream.http.server import Http, listening
from needrate.stream.http.slow_clients import read_body
from needrate.stream.service import run_until_signalled

from .details import details
from .overview import Overview
from .preview import Form, Preview
from .rendering import render
from .served import Served

log = logging.getLogger(__name__)

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self';"
    " style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_SCRIPTS = {"/dashboard.js": "dashboard.js", "/chart.js": "chart.umd.min.js"}
_PAGES = {"/": ("overview", "form"), "/details": ("standing", "model")}
"""Each has a part that the browser keeps asking for, and one that changes only with a version."""

Facts = Callable[[], Mapping[str, Any]]


class Dashboard:
    def __init__(self, registry: Registry, currency: str = "") -> None:
        self._registry, self._served = registry, Served(registry)
        self._preview = Preview(registry, self._served)
        self._parts: dict[str, Facts] = {
            "overview": Overview(registry, self._served, currency).facts,
            "form": self._preview.form_facts,
            "standing": partial(details, registry),
            "model": self._model_facts,
        }

    def serve(self, http: Http) -> None:
        run_until_signalled(self._serve(http))

    async def _serve(self, http: Http) -> None:
        app = web.Application()
        for path, parts in _PAGES.items():
            app.router.add_get(path, self._route(partial(self._page, parts), page=parts))
        for part in self._parts:
            app.router.add_get(f"/{part}", self._route(partial(self._part, part)))
        for path, name in _SCRIPTS.items():
            app.router.add_get(
                path, partial(_script, (files(__package__) / "static" / name).read_bytes())
            )
        app.router.add_post("/answer", self._route(self._preview.answer, bool(http.token)))
        app.router.add_post("/products", self._route(self._preview.suggestions))
        app.router.add_get("/healthz", _health)
        async with listening(app, http) as address:
            log.info("The dashboard is at %s/", address)
            try:
                await asyncio.to_thread(self._registry.find, None)
            except NeedrateError as error:
                log.warning("It has nothing to show yet, and waits: %s", error)
            await asyncio.Future()

    def _route(
        self, show: Callable[[Form], str], has_token: bool = False, page: tuple[str, ...] = ()
    ) -> Handler:
        template = "dashboard.html" if page else "trouble.html"
        explain = partial(render, template, name=self._registry.name, parts=page, contents=("", ""))

        async def handle(request: web.Request) -> web.Response:
            form = dict(parse_qsl((await read_body(request)).decode(errors="replace")))
            try:
                if form.get("customer_id", "").strip() and not has_token:
                    text, code = explain(trouble=NEEDS_TOKEN), 403
                else:
                    text, code = await asyncio.to_thread(show, form), 200
            except NeedrateError as error:
                waiting = ". This page waits for that to be mended." * (request.method == "GET")
                text, code = explain(trouble=f"{error}{waiting}"), 503
            return web.Response(text=text, status=code, content_type="text/html", headers=_HEADERS)

        return handle

    def _page(self, parts: tuple[str, ...], form: Form) -> str:
        contents = [self._part(part, form) for part in parts]
        name = self._registry.name
        return render("dashboard.html", name=name, trouble=None, parts=parts, contents=contents)

    def _part(self, part: str, _: Form) -> str:
        """Its `digest` tells the browser when to ask for the page's other part again."""
        live, rules = self._registry.find(None), self._registry.placements.state()
        digest = f"{live.digest} {rules.live.version if rules else ''}"
        return render(f"{part}.html", digest=digest, **self._parts[part]())

    def _model_facts(self) -> dict[str, Any]:
        model = (live := self._served.now()).model
        return {"version": live.version, "document": model.document, "experts": model.experts()}


async def _script(content: bytes, _: web.Request) -> web.Response:
    return web.Response(
        body=content, content_type="text/javascript", charset="utf-8", headers=_HEADERS
    )


async def _health(_: web.Request) -> web.Response:
    return web.Response(text="ok\n")
