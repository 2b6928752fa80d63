"""`history`, `exclude`, `where` and described products, as they come in events."""

import json

import msgspec
import pytest

from needrate.events.decoding.mapping import FieldMapping
from needrate.events.types import PredictionEvent, to_json
from needrate.recommend.query import Options
from needrate.scoring.pipeline import Pipeline
from support import catalogues, paper
from support.scoring import results, scored

MODEL = catalogues.model(with_history=True)
PROFILE = {"age": 40}
ODD_FOR_ALL = [b'"text"', b"7", b"true", b"1e999", b'[{"a": 1}]', b"[[1e999]]"]
ODD = [
    *[(name, value) for name in ("history", "exclude", "where") for value in ODD_FOR_ALL],
    ("history", b'["p1"]'),
    ("history", b'{"p1": 1e999}'),
    ("history", b'{"p1": [5]}'),
    ("exclude", b'["p1", null]'),
    ("exclude", b'{"p1": 1}'),
    ("where", b'{"price": {"near": 3}}'),
    ("where", b'{"price": {"max": "cheap"}}'),
    ("where", b'{"price": {"max": [1]}}'),
    ("where", b'{"price": {"max": 1e999}}'),
    ("where", b'{"brand": [["acme"]]}'),
    ("where", b'{"brand": ["acme", null]}'),
    ("where", b'{"price": {}}'),
    ("where", b'{"price": {"max": null}}'),
    ("where", b'{"price": {"max": true}}'),
    ("where", b'{"brand": {"max": 3}}'),
    ("where", b'{"price": {"max": "2031-03-01"}}'),
    ("where", b'{"colour": null}'),
    ("where", b'{"": "x"}'),
]
ROUTES = {
    "own": (FieldMapping(), b'{"profile": {"age": 40}, "%b": %b}'),
    "other fields mapped": (FieldMapping({"profile": ["who"]}), b'{"who": {"age": 40}, "%b": %b}'),
    "flat": (FieldMapping({"profile": ["."]}), b'{"age": 40, "%b": %b}'),
    "unwrapped": (FieldMapping(unwrap="body"), b'{"body": {"profile": {"age": 40}, "%b": %b}}'),
    "mapped": (
        FieldMapping({name: [f"ask.{name}"] for name in ("history", "exclude", "where")}),
        b'{"profile": {"age": 40}, "ask": {"%b": %b}}',
    ),
}


def answer(model=MODEL, **fields):
    return scored({"profile": PROFILE, **fields}, model=model)[0]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("company", [0, 120], ids=["alone", "in a large batch"])
def test_a_field_of_another_shape_is_invalid(route, company):
    mapping, template = ROUTES[route]
    pipeline, plain = Pipeline(Options(reasons=0), mapping), template % (b"history", b"null")
    (usual,) = map(json.loads, results(pipeline, [plain], model=MODEL))
    results(pipeline, [plain] * company, model=MODEL)
    wrong = {}
    for name, value in ODD:
        contents = [template % (name.encode(), value), *[plain] * (company // 8)]
        got, *others = results(pipeline, contents, model=MODEL)
        assert all(json.loads(other) == usual for other in others)
        if getattr(got, "kind", None) != "InvalidEvent":
            wrong[name, value] = got
        elif f"`$.{name}" not in got.message and b"1e999" not in value:
            wrong[name, value] = got.message
    assert wrong == {}
    for name in b"history", b"exclude", b"where", b"rules", b"passed_over":  # As PHP writes {}.
        contents = [template % (name, b"[]"), *[plain] * (company // 8)]
        assert json.loads(results(pipeline, contents, model=MODEL)[0]) == usual


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        (
            {"where": {"prise": 8}},
            '`$.where.prise` is no column of the products; did you mean "price"',
        ),
        (
            {"where": {"price": {"lte": 8}}},
            '"lte", which is no bound of a range; did you mean "max"',
        ),
        ({"where": {"brand": {"min": 1}}}, "no product has a number there; give a value"),
        ({"exclude": "p1"}, 'got `str` - at `$.exclude`; write it as ["PRODUCT"'),
        ({"history": ["p1"]}, 'Expected `object`, got `array` - at `$.history`; write it as {"'),
    ],
)
def test_a_rejection_names_the_place_and_the_fix(fields, advice):
    for asked in {}, {"product": "p1"}, {"products": ["p1"]}:
        assert advice in answer(**fields, **asked).message


def test_an_empty_list_is_an_empty_profile():
    assert answer(profile=[]) == answer(profile={})


def test_a_model_without_products_has_no_column_to_filter_by():
    (got,) = scored({"profile": paper.CUSTOMER, "where": {"price": 3}})
    assert got.kind == "InvalidEvent"


def test_null_fields_are_not_counted():
    assert answer(history=None, exclude=None, where=None) == answer()
    assert "ignored" not in answer()


def test_unknown_products_and_ratings_are_counted_and_passed_over():
    history = {"p1": 5, "typo": 4, "gone": 1, "p2": 9, "p3": "superb", "p4": 2.5, "p5": None}
    got = answer(history=history, exclude=["p6", "typo"])
    assert got.pop("ignored") == {
        "history_product": 2,
        "history_rating": 3,
        "exclude_product": 1,
    }
    assert got == answer(history={"p1": 5}, exclude=["p2", "p3", "p4", "p5", "p6"])


def test_only_the_latest_ten_thousand_past_ratings_count():
    model = catalogues.model(10_010, with_history=True, packed=True)
    ratings = [(f"p{number}", 1 + number % 5) for number in range(10_003)]
    got = answer(model, history=dict(ratings), product="p10009")
    assert got.pop("ignored") == {"history_over_limit": 3}
    assert got == answer(model, history=dict(ratings[3:]), product="p10009")


@pytest.mark.parametrize("nameless", [{}, {"price": 3}, {"id": None}, {"id": ""}])
def test_a_described_product_without_an_id_is_invalid(nameless):
    rejection = answer(products=["p1", nameless])
    assert rejection.kind == "InvalidEvent"
    assert "`$.products[1]` has no id" in rejection.message


@pytest.mark.parametrize("key", ["item", "product", "ID"])
def test_a_described_product_may_have_its_id_under_another_name(key):
    assert answer(products=[{key: "p1", "price": 3}]) == answer(products=[{"id": "p1", "price": 3}])


@pytest.mark.parametrize("reasons", [0, 1, None])
@pytest.mark.parametrize("with_history", [True, False])
def test_written_events_are_exactly_what_the_types_would_encode(reasons, with_history):
    model = catalogues.model(with_history=with_history, spread=1.5)
    events = [
        {"profile": {}},
        {"profile": PROFILE, "history": {"p1": 5, "p2": 1, "p3": 4, "typo": 1}, "exclude": [1]},
        {"profile": PROFILE, "products": ['a "b" %s', {"id": "new", "price": 1}], "page": "é"},
        {"profile": PROFILE, "where": {"brand": "other"}},
    ]
    for mapping in FieldMapping(), FieldMapping(copy=["page"]):
        lines = results(Pipeline(Options(reasons), mapping), events, model=model)
        assert [to_json(msgspec.json.decode(one, type=PredictionEvent)) for one in lines] == lines
        assert (b'"cause":"limit"' in lines[1]) == (with_history and reasons != 0)
