"""Activity as users send it, to a model with choices."""

import json
import re
import tracemalloc
from io import BytesIO
from pathlib import Path

import fastavro
import jsonschema
import pandas as pd
import pytest

from needrate.events.avro_schema import avro_schema
from needrate.models import Model
from needrate.models.json_schema import schema
from needrate.recommend.query import Options
from support import choosers
from support.choosers import DAY, END
from support.scoring import scored

MANUAL = (Path(__file__).parents[2] / "docs/choices.md").read_text()
DOCUMENT = choosers.document(4)
MODEL = Model(DOCUMENT)
ACTIVITY = [
    {"product": "p1", "kind": "purchase", "time": END - 9 * DAY},
    {"product": "p2", "kind": "purchase", "time": END - DAY},
    {"product": "p2", "kind": "return", "time": END - 600},
    {"product": "p3", "kind": "view", "time": END},
]


def listed(activity, model=MODEL, **asked):
    return model.predict([{}], activity=activity, **asked)[0]["predictions"]


def retimed(change):
    return [entry | {"time": change(entry["time"])} for entry in ACTIVITY]


def test_the_manuals_list_by_hand():
    model = Model.from_json(re.findall(r"```json\n(.*?)```", MANUAL, re.S)[0].encode(), "manual")
    got = listed([{"product": "beans", "kind": "purchase"}, "grinder"], model)
    assert [(each["product"], each["score"]) for each in got] == [
        ("beans", -0.5875),
        ("filters", -1.206),
        ("mug", -2.2756),
        ("grinder", -3.1669),
    ]
    assert [(why["text"], why["effect"]) for why in got[1]["why"]] == [
        ("Because you bought Beans", 1.3221),
        ("Because you viewed Grinder", 0.4407),
        ("Chosen by other customers", -0.3466),
        ("An average product's share of your interest", -2.6221),
    ]
    assert [why["cause"] for why in got[2]["why"]] == ["popularity", "baseline"]


@pytest.mark.parametrize(
    "activity",
    [
        retimed(lambda time: time * 1000),
        retimed(lambda time: str(time * 10**6)),
        retimed(lambda time: pd.Timestamp(time, unit="s", tz="Asia/Tokyo")),
        pd.DataFrame(retimed(lambda time: pd.Timestamp(time, unit="s"))),
        ACTIVITY[::-1],
    ],
    ids=["milliseconds", "microseconds as text", "timestamps", "frame", "newest first"],
)
def test_the_same_activity_in_another_form_gives_the_same_list(activity):
    assert listed(activity) == listed(ACTIVITY) != listed(None)


@pytest.mark.parametrize("shift", [END, 30 * END])
def test_only_the_gaps_between_times_move_scores(shift):
    moved = listed(retimed(lambda time: time + shift), reasons=0)
    assert moved == listed(ACTIVITY, reasons=0)


def test_no_activity_and_only_unknown_products_are_a_new_customers():
    (answer,) = MODEL.predict([{}], activity=["gone", {"product": 7, "kind": "purchase"}])
    assert answer["predictions"] == listed([]) == listed(None)
    assert answer["ignored"] == {"activity_product": 2}


def test_a_customer_who_has_everything_gets_an_empty_list_but_can_ask_about_one():
    bought = [{"product": name, "order": 1} for name in DOCUMENT.products.ids]
    assert listed(bought, repeats=False) == []
    assert listed(bought, repeats=False, product="p1")[0]["interest"] == 1


def test_a_review_takes_the_place_of_the_same_product_in_the_history():
    review = [{"product": "p1", "rating": 5}]
    assert listed(review, history={"p1": 1}) == listed(review) != listed(review * 2)


def test_without_satisfied_ratings_no_rating_is_poor():
    model = Model(choosers.document(4, scale="no satisfied"))
    rated, bought = [{"product": "p1", "rating": 1}], [{"product": "p1", "kind": "purchase"}]
    assert listed(rated, model) == listed(bought, model)


@pytest.mark.parametrize("scale", ["stars", "none"])
def test_an_event_with_activity_and_its_answer_fit_the_schemas(scale):
    document, event = choosers.document(4, scale=scale), {"activity": [*ACTIVITY, "p4", 7]}
    (answer,) = scored(event, model=Model(document))
    for kind, given in ("profile", event), ("prediction", answer):
        jsonschema.validate(given, json.loads(json.dumps(schema(document, kind))))
    fastavro.schemaless_writer(body := BytesIO(), avro_schema(), answer)
    read = fastavro.schemaless_reader(BytesIO(body.getvalue()), avro_schema())
    for got, wanted in zip(read["predictions"], answer["predictions"], strict=True):
        assert (got["interest"], got["score"]) == (wanted["interest"], wanted["score"])
        assert got["why"] == [{"product": None, "rating": None} | why for why in wanted["why"]]


def test_a_dislike_is_left_out_even_with_repeats_and_no_choices():
    activity = [{"product": "p1", "kind": "dislike"}, {"product": "p2", "kind": "purchase"}]
    got = listed(activity, Model(choosers.without_choices(DOCUMENT)), repeats=True)
    assert {each["product"] for each in got} == set(DOCUMENT.products.ids) - {"p1"}


def test_exploring_puts_first_a_product_from_beyond_the_list_and_explains_it():
    event = {"profile": {}, "activity": ACTIVITY, "top": 3}
    (answer,) = scored(event, model=MODEL, options=Options(explore=1))
    first, *rest = answer["predictions"]
    usual = [each["product"] for each in listed(ACTIVITY, top=3)]
    assert [each["product"] for each in rest] == usual[:2]
    assert first["explored"]
    assert first["product"] not in usual
    assert first["why"] == listed(ACTIVITY, product=first["product"])[0]["why"]


def test_many_unknown_products_beside_a_long_past_take_little_memory():
    model = Model(choosers.document(0, 1500, "none")).prepared()
    names = [f"x{number}" for number in range(3000)]
    tracemalloc.start()
    got = listed(model.catalogue.ids, model, products=names)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(got) == 10
    assert peak < 1500 * len(names) * 4


def test_a_negative_quantity_is_a_return_and_a_kind_under_another_name_is_refused():
    returned = {"product": "p2", "time": END - 600, "quantity": -1, "type": "book"}
    assert listed([*ACTIVITY[:2], returned, ACTIVITY[3]]) == listed(ACTIVITY)
    for name in "type", "event", "action":
        with pytest.raises(
            ValueError, match=rf'activity.0.` has "{name}": "dislike" and no `kind`'
        ):
            listed([{"product": "p1", name: "dislike"}])
