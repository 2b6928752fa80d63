"""JSON Schema for the events, from their types."""

from collections.abc import Iterable
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from needrate.common.values import Id
from needrate.events import types as events
from needrate.events.decoding.mapping import STAND_INS
from needrate.events.interactions import FeedbackEvent, PurchaseEvent
from needrate.recommend.rules import EmptyList

from .attributes import Attribute, Category, Tag
from .document import Document


class ProfileEvent(events.ProfileEvent[dict[str, Any]]):
    """What is known of a visitor, and which products to predict for."""

    history: Annotated[
        dict[str, Id | bool | None] | EmptyList | None,
        Meta(description='Ratings by product, as {"PRODUCT": RATING}.'),
    ] = None
    exclude: Annotated[list[Id] | None, Meta(description="Products to leave out.")] = None
    where: Annotated[
        events.Object | None, Meta(description="By product column, a value, a list or a range.")
    ] = None


class PredictionEvent(events.PredictionEvent):
    """How the visitor would rate each product, and why."""


KINDS = {
    "profile": ProfileEvent,
    "prediction": PredictionEvent,
    "feedback": FeedbackEvent,
    "purchase": PurchaseEvent,
}


def schema(document: Document | None, kind: str | None) -> dict[str, Any]:
    """For one kind of event, or for any. A model's values are examples: others are allowed too."""
    references, definitions = components([KINDS[kind]] if kind else KINDS.values())
    if document and (profile := definitions.get("ProfileEvent")):
        fields = profile["properties"]
        fields["profile"]["properties"] = {
            column: _described(alike) for column, alike in document.attributes_by_column.items()
        }
        if document.products:
            fields["product"]["examples"] = document.products.ids[: events.MAX_PRODUCTS]
    feedback = definitions.get("FeedbackEvent")
    if feedback and document and not document.ratings.of_returns:
        feedback["properties"]["rating"]["examples"] = document.ratings.labels
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **(references[0] if kind else {"anyOf": references}),
        "$defs": definitions,
    }


def components(
    kinds: Iterable[Any], place: str = "#/$defs/{name}", remembers: bool = False
) -> tuple[tuple[dict[str, Any], ...], dict[str, Any]]:
    """A reference for each kind, and the definitions, with the rules that no type can state.

    For a worker that `remembers`, a customer's id can stand in for the profile too.
    """
    references, definitions = msgspec.json.schema_components(kinds, ref_template=place)
    if profile := definitions.get("ProfileEvent"):
        names = (*STAND_INS, "customer_id") if remembers else STAND_INS
        profile |= {"if": _all_null(names), "then": {"required": profile.pop("required")}}
    if feedback := definitions.get("FeedbackEvent"):
        # OpenAPI Generator fails on the plainer `not`.
        feedback |= {"if": _all_null(("rating", "value", "kind", "order")), "then": False}
    return references, definitions


def _all_null(names: Iterable[str]) -> dict[str, Any]:
    """Or absent."""
    return {"properties": {name: {"type": "null"} for name in names}}


def _described(attributes: list[Attribute]) -> dict[str, Any]:
    if isinstance(attribute := attributes[0], Tag):
        return {
            "description": f"A list of tags, or one text with {attribute.separator} between them.",
            "examples": [[tag.tag for tag in attributes if isinstance(tag, Tag)]],
        }
    if isinstance(attribute, Category):
        return {"description": "One of the examples; else unknown.", "examples": attribute.values}
    return {"description": "A number; else unknown."}
