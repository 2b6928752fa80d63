"""The list that a customer would get now, in their arm. Nothing is recorded."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from needrate.common.errors import NeedrateError
from needrate.common.kinds import CART, DISLIKE, PURCHASE, RETURN, VIEW
from needrate.common.values import Names, to_text
from needrate.events.types import to_json
from needrate.recommend.catalogue import Catalogue
from needrate.recommend.query import ANCHORED, Options
from needrate.registry.registry import Registry
from needrate.scoring.batch import Deployed, Message
from needrate.scoring.pipeline import Pipeline
from needrate.scoring.remembered import Remembered
from needrate.store.customers import CustomerStore
from needrate.stream.health.heartbeats import running
from needrate.stream.interaction_reader import labels_of
from needrate.stream.kafka.producer import now_ms

from .rendering import render
from .served import Served
from .titles import meant, search

Form = Mapping[str, str]

LIST_NAMES = {
    "for_you": "For you",
    "similar": "Similar products",
    "together": "Bought together",
    "again": "Buy again",
    "trending": "Trending",
    "bestsellers": "Bestsellers",
}

_TYPED, _PLACEMENT = "of:", "placement:"
_LONGEST_SEARCH = 200
_DEEDS = {
    VIEW: "viewed",
    CART: "put in the cart",
    PURCHASE: "bought",
    RETURN: "returned",
    DISLIKE: "disliked",
}


class _Unclear(Exception):
    """What was typed in a field is not exactly one product."""

    def __init__(self, field: str, typed: str, found: Sequence[tuple[str, str]]) -> None:
        self.facts = {"field": field, "typed": typed, "found": found}


class Preview:
    def __init__(self, registry: Registry, served: Served) -> None:
        self._registry, self._served = registry, served

    def form_facts(self) -> dict[str, Any]:
        document = (live := self._served.now()).model.document
        lists = {_PLACEMENT + name: f"The placement {name}" for name in live.placements.by_name}
        lists |= LIST_NAMES if document.choices else {"for_you": LIST_NAMES["for_you"]}
        fixed = (
            (document.products.column, *document.products.fixed_columns)
            if document.products
            else ()
        )
        columns = {
            name: alike
            for name, alike in document.attributes_by_column.items()
            if name not in fixed
        }
        return {"version": live.version, "document": document, "lists": lists, "columns": columns}

    def suggestions(self, form: Form) -> str:
        catalogue = self._served.now().model.catalogue
        found = search(catalogue, form.get("words", "")[:_LONGEST_SEARCH])
        return render("suggestions.html", titles=list(map(catalogue.title, found)))

    def answer(self, form: Form) -> str:
        deployed, customer = self._served.now(), form.get("customer_id", "").strip()
        catalogue = deployed.model.catalogue
        try:
            visit = _visit(form, deployed)
        except _Unclear as unclear:
            return render("unclear.html", **unclear.facts)
        store, typed = CustomerStore(self._registry), visit["profile"]
        options = Options(repeats=any(process.repeats for process in running(self._registry)))
        content = to_json(visit | {"customer_id": customer})
        message = Message(content, "dashboard", 0, timestamp=now_ms())
        recall = store.recall if customer else lambda _: {}
        list(Pipeline(options, recall=recall, may_degrade=False).run([message], deployed))
        if message.rejection:
            raise NeedrateError(message.rejection.message)
        stored = store.recall([customer])[customer] if customer else Remembered()
        answer, past = json.loads(message.output), stored.activity
        history = [
            (_product(catalogue, name), f"rated {rating}" if rating else _DEEDS[kind])
            for name, kind, rating in zip(past.products, past.kinds, past.ratings, strict=True)
        ]
        find = Names(stored.attributes).find
        return render(
            "answer.html",
            answer=answer,
            anchors=[_product(catalogue, name) for name in visit.get("anchors", ())],
            unrecognised=[name for name in answer["unknown"] if name in typed],
            customer=customer,
            attributes={
                name: text for name, value in stored.attributes.items() if (text := to_text(value))
            },
            typed_over={found: value for name, value in typed.items() if (found := find(name))},
            typed_for_products={name: typed[name] for name in catalogue.columns if name in typed},
            history=history[::-1],
            has_ratings=bool(labels_of(deployed.model.document.ratings)),
            adding_up=adding_up,
        )


def adding_up(causes: Sequence[Mapping[str, Any]], total: float) -> list[tuple[float, str]]:
    """Effects in hundredths that make the total in hundredths, each with its text.

    >>> adding_up([{"effect": 0.334, "text": "a"}] + [{"effect": 0.333, "text": "b"}] * 2, 1)
    [(0.34, 'a'), (0.33, 'b'), (0.33, 'b')]
    """
    exact = [100 * cause["effect"] for cause in causes]
    shown = list(map(round, exact))
    missing = round(100 * round(total, 2)) - sum(shown)
    step = 1 if missing > 0 else -1
    for at in sorted(range(len(shown)), key=lambda at: step * (shown[at] - exact[at]))[
        : abs(missing)
    ]:
        shown[at] += step
    return [(effect / 100, cause["text"]) for effect, cause in zip(shown, causes, strict=True)]


def _visit(form: Form, deployed: Deployed) -> dict[str, Any]:
    catalogue, chosen = deployed.model.catalogue, form.get("list", "")
    given = {name: value.strip() for name, value in form.items() if value.strip()}
    profile = {
        name.removeprefix(_TYPED): value for name, value in given.items() if name.startswith(_TYPED)
    }
    visit: dict[str, Any] = {"profile": profile}
    if chosen.startswith(_PLACEMENT):
        visit["placement"] = chosen.removeprefix(_PLACEMENT)
    elif chosen and chosen != "for_you":
        visit["list"] = chosen
    if anchor := given.get("anchor"):
        visit["anchors"] = [_id(catalogue, "anchor", anchor)]
    elif chosen in ANCHORED:
        raise NeedrateError("this list goes with a product; type the title of the page's product")
    if product := given.get("product") or profile.pop(catalogue.column or "", ""):
        visit["product"] = _id(catalogue, "product", product)
    return visit


def _id(catalogue: Catalogue, field: str, typed: str) -> str:
    if len(found := meant(catalogue, typed[:_LONGEST_SEARCH])) != 1:
        raise _Unclear(field, typed, [(catalogue.ids[at], catalogue.title(at)) for at in found])
    return catalogue.ids[found[0]]


def _product(catalogue: Catalogue, name: str) -> dict[str, object]:
    """As much as a prediction says of one."""
    if (at := catalogue.lookup[name]) < 0:
        return {"title": name, "available": True}
    available = catalogue.available is None or bool(catalogue.available[at])
    return {"title": catalogue.title(at), "available": available}
