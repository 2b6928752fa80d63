"""The usual list in one call, against the steps that any other list takes."""

import json

import numpy as np
import pytest

from needrate.events.encoder import as_events
from needrate.models import Model
from needrate.recommend.catalogue import Listing
from needrate.recommend.query import Options
from needrate.scoring.batch import Deployed, Message
from needrate.scoring.pipeline import Pipeline
from support import choosers


def with_variants(document):
    columns = document.products.columns | {
        "family": tuple(f"f{n // 3}" for n, _ in enumerate(document.products.ids))
    }
    products = document.products.model_copy(update={"columns": columns, "parent_column": "family"})
    return document.model_copy(update={"products": products})


def decoded(model, events):
    messages = [Message(json.dumps(event).encode(), "topic:0", 0) for event in events]
    list(Pipeline().run(messages, Deployed("shop", 1, model)))
    return [message.event for message in messages]


@pytest.mark.parametrize("seed", range(24))
def test_it_gives_the_same_bytes(seed):
    document, _, draw = choosers.case(seed, products=[1, 8, 200])
    ids, model = document.products.ids, Model(with_variants(document) if seed % 2 else document)
    if seed % 3:
        model = model.updated({ids[0]: Listing({}, available=False), "new": Listing({"price": 5})})
        model = model.selling({ids[-1]: 0.9})
    events = [choosers.event(draw, document) | {"top": draw.choice([1, 4, 100])} for _ in range(5)]
    queries, options = (
        decoded(model, events),
        Options(draw.choice([0, 2, None]), draw.random() < 0.3),
    )
    nows = np.array([draw.choice([np.nan, choosers.END + 1e6]) for _ in queries])
    assert model._usual.are_all(queries, options)
    usual = model.answer(queries, options, nows)
    other = model.writer.write(model.recommender.recommend(queries, options, nows))
    assert as_events(usual, queries, [b""] * 5) == as_events(other, queries, [b""] * 5)
    assert list(usual.ranked) == list(other.ranked)
    assert [each.tolist() for each in (*usual[1:4], *usual.inputs)] == [
        each.tolist() for each in (*other[1:4], *other.inputs)
    ]


@pytest.mark.parametrize("seed", range(12))
def test_a_list_of_variants_has_the_best_of_each_family(seed):
    document, event, _ = choosers.case(seed, products=[200])
    model = Model(with_variants(document))
    asked = {name: event.get(name) for name in ("activity", "history", "repeats")}
    # An offset takes a list through the rules, which pick one product at a time.
    plain, ruled = (
        model.predict([event["profile"]], top=top, offset=offset, **asked)[0]["predictions"]
        for top, offset in ((12, None), (11, 1))
    )
    assert plain[1:] == ruled
    assert len({model.family(each["product"]) for each in plain}) == 12
