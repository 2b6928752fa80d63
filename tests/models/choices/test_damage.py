import json
from functools import reduce
from operator import getitem

import pytest

from needrate.common.errors import NeedrateError
from needrate.models import Model
from support import choosers

FILE = Model(choosers.document(0)).to_json()


def loaded(path, change):
    fields = json.loads(FILE)
    *outer, last = (int(step) if step.isdigit() else step for step in path.split("."))
    part = reduce(getitem, outer, fields["choices"])
    part[last] = change(part[last])
    return Model.from_json(json.dumps(fields).encode(), "shop.model")


@pytest.mark.parametrize(
    ("path", "change", "message"),
    [
        ("neighbours.products.0", lambda _: 0.5, "whole numbers"),
        ("neighbours.products", lambda old: [[each] for each in old], "whole numbers"),
        ("neighbours.counts.0", lambda old: old + 0.0, "whole numbers"),
        ("neighbours.products.0", lambda _: 8, "products from 0 to 7"),
        ("neighbours.products.0", lambda _: -1, "products from 0 to 7"),
        ("neighbours.counts.0", lambda old: old + 1, "as many neighbours as they count"),
        ("neighbours.counts", lambda old: old[1:], "one for each product"),
        ("neighbours.strengths", lambda old: old[1:], "a strength for each channel"),
        ("neighbours.strengths", lambda old: [*zip(*old, strict=True)], "for each channel"),
        ("neighbours.strengths.0.0", lambda _: None, "all finite"),
        ("experts.0", lambda old: old | {"products": [1.5], "lifts": [1]}, "whole numbers"),
        ("experts.0", lambda old: old | {"products": [1, 1], "lifts": [1, 2]}, "distinct products"),
        ("experts.0.lifts", lambda old: [*old, 1], "a lift for each"),
        ("experts.0.when", lambda _: {"mood": ["calm"]}, '"mood" is used'),
        ("sales.customers.0", lambda _: -1, "counts of 0 or more"),
        ("roles", lambda _: {"glance": 1}, '"glance", which means nothing there'),
        ("channels", lambda _: [], "choices.channels"),
        ("gaps", lambda _: [0, 1], "choices.gaps"),
        ("vocabulary.terms.0", lambda _: "mug", "distinct terms"),
        ("vocabulary.rarities", lambda old: [[each] for each in old], "a rarity"),
        ("vocabulary.effects", lambda old: old[1:], "two effects"),
        ("vocabulary.readings", lambda _: {"size": {"kind": "value"}}, "the catalogue lacks"),
    ],
)
def test_damaged_choices_are_refused(path, change, message):
    with pytest.raises(NeedrateError, match=f"shop.model is damaged.*{message}"):
        loaded(path, change)


@pytest.mark.parametrize(
    ("path", "empty"),
    [
        ("neighbours", {"counts": [0] * 8, "products": [], "strengths": []}),
        ("experts.0", {"products": [], "lifts": []}),
        ("vocabulary", {"terms": [], "rarities": [], "effects": []}),
    ],
)
def test_an_empty_part_is_no_damage(path, empty):
    model = loaded(path, lambda old: old | empty)
    (answer,) = model.predict([{"use": "play"}], activity=["p0"])
    assert sum(got["interest"] for got in answer["predictions"]) == pytest.approx(1, abs=1e-5)
