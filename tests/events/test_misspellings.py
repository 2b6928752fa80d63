"""A field that is nearly a known one is reported, however its event is decoded."""

import json
import logging

import msgspec
import pytest

from needrate.events.decoding import misspellings
from needrate.events.decoding.decoder import ProfileDecoder
from needrate.events.decoding.mapping import FieldMapping
from needrate.scoring.pipeline import Pipeline
from needrate.stream.worker.metrics import Metrics
from support import paper
from support.pipeline import run
from support.scoring import results, scored

VISIT = {"profile": paper.CUSTOMER, "timestamp": 1}


@pytest.mark.parametrize(
    ("fields", "ignored"),
    [
        ({"ofset": 2, "customerId": "c", "lsit": 1}, {"ofset": 1, "customerId": 1, "lsit": 1}),
        ({"Top": float("nan"), "history": {"x": 1}}, {"Top": 1, "history_product": 1}),
        ({"event": "page", "page": 2, "topic": "t", "session_id": "s", "value": 3}, None),
        ({"profile_id": 7}, None),
    ],
)
def test_only_near_misses_are_listed(fields, ignored):
    assert scored(VISIT | fields)[0].get("ignored") == ignored


@pytest.mark.parametrize("mapping", [FieldMapping(), FieldMapping({"event_id": ["uuid"]})])
def test_a_stream_that_is_decoded_into_structs_lists_them_and_logs_once(mapping, caplog):
    pipeline, events = Pipeline(mapping=mapping), [VISIT] * 100
    for sent in [events] * 2 + [[VISIT | {"ofset": 2}, *events]] * 3:
        listed = [json.loads(answer).get("ignored") for answer in results(pipeline, sent)]
        assert listed == [{"ofset": 1} if "ofset" in event else None for event in sent]
    assert caplog.messages == ['The field "ofset" is ignored; did you mean "offset"?']


@pytest.mark.parametrize("is_plain", [False, True])
def test_a_shops_own_fields_soon_cost_no_second_reading(is_plain, monkeypatch):
    decoder = ProfileDecoder(FieldMapping(), is_plain=is_plain)
    contents = [json.dumps(VISIT).encode()] * 100
    decoder.misspelt(contents, decoder.decode_all(contents))
    events = decoder.decode_all(contents)
    monkeypatch.setattr(misspellings.Misspellings, "in_event", lambda *_: ["read again"])
    assert isinstance(events[0].profile, dict if is_plain else msgspec.Struct)
    assert decoder.misspelt(contents, events) == {}


@pytest.mark.parametrize(
    "mapping",
    [
        FieldMapping({"profile": ["."]}),
        FieldMapping({"customer_id": ["customerId"]}),
        FieldMapping(copy=["customerId"]),
    ],
)
def test_a_name_that_the_options_explain_is_no_slip(mapping):
    assert "ignored" not in scored(VISIT | {"customerId": "c"}, mapping=mapping)[0]


def test_hostile_names_grow_neither_the_cache_nor_the_labels_nor_the_log(caplog):
    metrics = Metrics()
    events = [
        VISIT | {f"offset{chr(0x4E00 + 60 * n + k)}": 1 for k in range(60)} for n in range(30)
    ]
    with caplog.at_level(logging.WARNING):
        answers = scored(*events, observe=metrics.observe)
    assert {len(answer["ignored"]) for answer in answers} == {49}  # The timestamp is one of 50.
    assert misspellings._likely_field.cache_info().currsize == 1024 and len(caplog.messages) == 1
    lines = metrics.health.exposition().decode().splitlines()
    assert [line for line in lines if line.startswith("needrate_ignored")] == [
        'needrate_ignored_values_total{cause="misspelt_field"} 1470.0'
    ]


def test_predict_gives_a_slim_answer_and_names_the_likely_spelling(tmp_path):
    paper.model().save(tmp_path / "model.json")
    event = VISIT | {"event_id": "e", "product": "x", "slim": True, "ofset": 2}
    done = run("predict", tmp_path / "model.json", "-", stdin=json.dumps(event))
    assert json.loads(done.stdout) == {
        "event_id": "e",
        "customer_id": None,
        "predictions": [{"product": "x", "title": None, "why": None}],
        "ignored": {"ofset": 1},
    }
    assert 'did you mean "offset"?' in done.stderr


def test_python_gives_slim_predictions_too():
    (answer,) = paper.model().predict([paper.CUSTOMER], product="x", slim=True)
    assert answer["predictions"] == [{"product": "x", "title": None, "why": None}]
