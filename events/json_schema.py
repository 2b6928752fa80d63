"""JSON Schema for the events, from their types."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from needrate.events import types as events
from needrate.models.attributes import Attribute, Category, Tag
from needrate.models.catalogue import Catalogue
from needrate.models.document import Document

_EventId = Annotated[
    events.Id | None, Meta(description="An event that is sent again with it counts once.")
]


class ProfileEvent(events.ProfileEvent[dict[str, Any]]):
    """What is known of a visitor, and which products to predict for."""

    history: Annotated[
        dict[str, events.Id | bool | None] | events.EmptyList | None,
        Meta(description='Ratings by product, as {"PRODUCT": RATING}.'),
    ] = None
    exclude: Annotated[list[events.Id] | None, Meta(description="Products to leave out.")] = None
    where: Annotated[
        events.Object | None, Meta(description="By product column, a value, a list or a range.")
    ] = None


class PredictionEvent(events.PredictionEvent):
    """How the visitor would rate each product, and why."""


class FeedbackEvent(events.FeedbackEvent):
    """How a customer did rate a product. With a `value`, it is a purchase too."""

    value: float | str | None = None
    event_id: _EventId = None


class PurchaseEvent(events.PurchaseEvent):
    """What a customer paid for a product."""

    event_id: _EventId = None


KINDS = {
    "profile": ProfileEvent,
    "prediction": PredictionEvent,
    "feedback": FeedbackEvent,
    "purchase": PurchaseEvent,
}


def schema(document: Document | None, kind: str | None) -> dict[str, Any]:
    """For one kind of event, or for any. A model's values are examples: others are allowed too."""
    references, definitions = msgspec.json.schema_components(
        [KINDS[kind]] if kind else KINDS.values()
    )
    if profile := definitions.get("ProfileEvent"):
        with_history = {"required": ["history"], "properties": {"history": {"type": "object"}}}
        profile |= {"if": with_history, "else": {"required": profile.pop("required")}}
    if document and (profile := definitions.get("ProfileEvent")):
        fields = profile["properties"]
        fields["profile"]["properties"] = {
            column: _described(own) for column, own in document.attributes_by_column.items()
        }
        if document.products:
            fields["product"]["examples"] = Catalogue.of(document).ids[: events.MAX_PRODUCTS]
    if document and (feedback := definitions.get("FeedbackEvent")):
        feedback["properties"]["rating"]["examples"] = document.ratings.labels
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **(references[0] if kind else {"anyOf": references}),
        "$defs": definitions,
    }


def _described(attributes: list[Attribute]) -> dict[str, Any]:
    if isinstance(attribute := attributes[0], Tag):
        return {
            "description": f"A list of tags, or one text with {attribute.separator} between them.",
            "examples": [[one.tag for one in attributes if isinstance(one, Tag)]],
        }
    if isinstance(attribute, Category):
        return {"description": "One of the examples; else unknown.", "examples": attribute.values}
    return {"description": "A number; else unknown."}
