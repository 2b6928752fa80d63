"""`GET /openapi.json`: a worker's routes, described from the types of their events."""

from importlib.metadata import version
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from needrate.events.interactions import FeedbackEvent
from needrate.events.logins import IdentifyEvent
from needrate.events.slim import SlimAnswer
from needrate.events.update_events import CustomerUpdate, ProductUpdate
from needrate.models.json_schema import PredictionEvent, ProfileEvent, components

from .bodies import MOST_EVENTS
from .posting import Accepted


class Refusal(Struct):
    error: Annotated[str, Meta(description="The kind of error.", examples=["InvalidEvent"])]
    message: str


class _Post(NamedTuple):
    name: str
    summary: str
    event: type


_POSTS = {
    "/predict": _Post("predict", "Get a list, or a prediction", ProfileEvent),
    "/feedback": _Post("send_feedback", "Say what a customer did", FeedbackEvent),
    "/identify": _Post("identify", "Merge a guest into a customer", IdentifyEvent),
    "/products": _Post("update_products", "Change or add a product", ProductUpdate),
    "/customers": _Post("update_customers", "Change a customer", CustomerUpdate),
}
_PROBES = {
    "/healthz": ("liveness", "Whether the process runs"),
    "/readyz": ("readiness", "Whether it can answer requests"),
    "/readyz/stream": ("stream_readiness", "Whether it is scoring the input topic"),
}
_ERRORS = {
    "400": "An event is invalid. One bad event refuses its whole list.",
    "401": "The token is missing or wrong.",
    "403": "It came from another site's page, or it needs a token and the worker has none.",
    "408": "The body did not arrive in time.",
    "413": "The body, its list, an event or the answer is over its limit.",
    "500": "An event triggered a bug in needrate.",
    "503": "No model is loaded, Kafka did not take the events, or the worker is busy. Try again.",
}
_TOKEN: dict[str, list[str]] = {"token": []}
_TEXT = {"text/plain": {"schema": {"type": "string"}}}


def openapi(remembers: bool, has_token: bool) -> dict[str, Any]:
    """It is the same for every model, so a generated client outlasts retraining."""
    kinds = [post.event for post in _POSTS.values()]
    kinds += PredictionEvent, SlimAnswer, Accepted, Refusal
    references, schemas = components(kinds, "#/components/schemas/{name}", remembers)
    for update in ProductUpdate, CustomerUpdate:  # Generators drop what a schema is silent on.
        schemas[update.__name__]["additionalProperties"] = True
    named = dict(zip(kinds, references, strict=True))
    errors = {status: _json(meaning, named[Refusal]) for status, meaning in _ERRORS.items()}
    errors["401"]["content"]["text/html"] = {"schema": {"type": "string"}}  # For a browser.
    answer = {"anyOf": [named[PredictionEvent], named[SlimAnswer]]}
    answers = {"anyOf": [*answer["anyOf"], {"type": "array", "items": answer}]}
    token_if_set = [_TOKEN] if has_token else []

    def post(path: str, route: _Post) -> dict[str, Any]:
        event, security, done = named[route.event], [_TOKEN], _json("Accepted.", named[Accepted])
        if path == "/predict":
            security = [_TOKEN] if remembers else token_if_set
            done = _json("An answer, or for a list of events, a list of them.", answers)
        body = {"anyOf": [event, {"type": "array", "items": event, "maxItems": MOST_EVENTS}]}
        return {
            "operationId": route.name,
            "summary": route.summary,
            "security": security,
            "requestBody": _json("An event, or a list of them.", body) | {"required": True},
            "responses": {"200": done} | errors,
        }

    def get(name: str, summary: str, responses: dict[str, Any]) -> dict[str, Any]:
        responses = responses | {"403": errors["403"]}
        return {"operationId": name, "summary": summary, "security": [], "responses": responses}

    yes, no = ({"description": text, "content": _TEXT} for text in ("Yes.", "Why not."))
    gets = {path: get(*probe, {"200": yes, "503": no}) for path, probe in _PROBES.items()}
    metrics = {"description": "In Prometheus's text format.", "content": _TEXT}
    gets["/metrics"] = get("metrics", "The worker's metrics", {"200": metrics})
    described = {"200": _json("OpenAPI 3.1.", {"type": "object"})}
    described |= {status: errors[status] for status in ("401", "503")}
    gets["/openapi.json"] = get("openapi", "This document", described) | {"security": token_if_set}
    token = {"type": "http", "scheme": "bearer", "description": "The worker's NEEDRATE_TOKEN."}
    return {
        "openapi": "3.1.0",
        "info": {"title": "needrate", "version": version("needrate")},
        "paths": {path: {"post": post(path, route)} for path, route in _POSTS.items()}
        | {path: {"get": operation} for path, operation in gets.items()},
        "components": {"schemas": schemas, "securitySchemes": {"token": token}},
    }


def _json(description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
