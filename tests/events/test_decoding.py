"""The typed decoders must never change an answer."""

import json
import math

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from needrate.events.decoding.decoder import ProfileDecoder
from needrate.events.decoding.mapping import FieldMapping
from needrate.events.decoding.shared_topic import SharedTopic
from needrate.events.types import PredictionEvent, to_json
from needrate.recommend.query import Options
from needrate.scoring.pipeline import Pipeline
from support import paper
from support.scoring import results

names = st.sampled_from(["Age", "age", "AGE ", "CPU", "battery", "Video", "other", 'quo"te', "é"])
values = st.sampled_from(
    ["M", "m ", "G", "A", "new", "", None, 1, 2.5, True, 10**30, [1], {}, math.nan, -math.inf]
)
events = st.one_of(
    *[st.dictionaries(names, values).map(lambda p: json.dumps({"profile": p}).encode())] * 5,
    st.sampled_from(
        [
            b"{",
            b'{"profile": []}',
            b'\xef\xbb\xbf{"profile": {"Age": "M"}}',
            b'{"profile": {"\\u0041ge": "M", "Age": "Y"}}',
            b'{"profile": {}, "deep": %s}' % (b"[" * 40 + b"]" * 40),
            b'{"profile": {}, "long": "%s"}' % (b"x" * 300_000),
        ]
    ),
)


@given(st.lists(events, min_size=1, max_size=5), st.lists(events, min_size=1, max_size=5))
def test_what_a_stream_has_held_never_changes_an_answer(earlier, later):
    pipeline = Pipeline()
    results(pipeline, earlier * 100)
    alone = [results(Pipeline(), [content])[0] for content in later]
    for _ in ("learning", "quickly"):
        assert results(pipeline, later + later[:1] * 100) == alone + alone[:1] * 100


MAPPINGS = {
    "flat": FieldMapping({"profile": ["."], "customer_id": ["id"], "product": ["p.sku", "p.0"]}),
    "shared with ratings": FieldMapping({"profile": ["."]}),
    "own, shared with ratings": FieldMapping(),
    "nested": FieldMapping(
        {"profile": ["a.b", "p"], "customer_id": ["a.b.id", "id"], "top": ["a.id"]},
        copy=["p", "a.b.Age"],
        only={"op": frozenset("c1")},
    ),
    "copied whole": FieldMapping({"profile": ["a"]}, copy=["a"]),
    "columns": FieldMapping(
        {"profile": ["a"], "profile.age": ["p.sku", "a.b.Age"], "profile.CPU": ["a.id", "op"]}
    ),
    "columns alone": FieldMapping({"profile.Age": ["a.Age", "Age"], "profile.age": ["op"]}),
    "columns of a flat one": FieldMapping({"profile": ["a.b", "."], "profile.Age": ["p"]}),
    "keyed": FieldMapping({"profile": ["."], "customer_id": ["id", "key:long", "key:json", "p"]}),
    "unwrapped": FieldMapping({"profile": ["b", "."], "customer_id": ["id"]}, unwrap="a"),
}
leaves = st.sampled_from(
    [
        "M",
        "Y",
        "c",
        "C ",
        "",
        "NULL",
        math.nan,
        2**70 + 1,
        None,
        0,
        1,
        1.0,
        True,
        500,
        ["x"],
        {"sku": "y"},
    ]
)


def objects(**inner):
    return st.fixed_dictionaries(
        {}, optional=dict.fromkeys(["Age", "id", "op", "p", "rating", "p.sku"], leaves) | inner
    )


messages = objects(
    a=objects(b=objects() | leaves) | leaves, profile=objects(), **{"a.b": objects() | leaves}
)


@pytest.mark.parametrize("name", MAPPINGS)
@settings(max_examples=25)
@given(st.lists(messages, min_size=1, max_size=8), st.sampled_from([None, b'"7"', b"null", b"?"]))
def test_a_teams_own_messages_get_the_same_answers_typed_as_plain(name, some, key):
    shared = SharedTopic(MAPPINGS[name]) if "shared" in name else None
    pipeline = Pipeline(mapping=MAPPINGS[name], shared=shared)
    alone = [results(pipeline, [message], key)[0] for message in some]
    results(pipeline, some * 100, key)
    for message, answer in zip(some, alone, strict=True):
        assert results(pipeline, [message] * 20, key) == [answer] * 20
    assert results(pipeline, some * 20, key) == alone * 20


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        (FieldMapping(), {"profile": paper.CUSTOMER}),
        (MAPPINGS["flat"], {"id": 1, **paper.CUSTOMER}),
        (MAPPINGS["nested"], {"op": "c", "a": {"b": paper.CUSTOMER}}),
        (MAPPINGS["nested"], {"op": "c", "a": {"b": {"Age": math.nan}}}),
        (FieldMapping({"profile": ["a", "b"]}), {"b": paper.CUSTOMER}),
        (MAPPINGS["columns"], {"p": {"sku": "Y"}, "a": paper.CUSTOMER}),
        (MAPPINGS["columns alone"], {"a": paper.CUSTOMER}),
        (MAPPINGS["keyed"], paper.CUSTOMER),
        (MAPPINGS["unwrapped"], {"schema": {}, "a": {"b": paper.CUSTOMER}}),
    ],
)
def test_a_stream_that_repeats_its_names_is_decoded_into_structs(mapping, message):
    decoder, contents = ProfileDecoder(mapping), [json.dumps(message).encode()] * 100 + [b"{"]
    assert isinstance(decoder.decode_all(contents)[0].profile, dict)
    assert isinstance(decoder.decode_all(contents)[0].profile, msgspec.Struct)


def test_joined_parts_are_exactly_what_the_types_would_encode():
    profiles = [{"profile": p, "product": 'a "b"'} for p in (paper.CUSTOMER, {})]
    for line in results(Pipeline(Options(reasons=None)), list(map(to_json, profiles))):
        assert to_json(msgspec.json.decode(line, type=PredictionEvent)) == line
