import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from needrate.models import Model
from needrate.scoring.events import MAX_DEPTH, MAX_EVENT_BYTES, Rejection, encode
from needrate.scoring.score import Deployed, RawEvent, Scorer
from support import paper, reference


def scored(*events, key=None, model=None, **options):
    raw = [e if isinstance(e, bytes) else json.dumps(e).encode() for e in events]
    deployed = Deployed("laptops", 3, model or paper.model())
    results = Scorer(**options).score(
        [RawEvent(content, "topic:0", 7, key) for content in raw], deployed
    )
    return [r if isinstance(r, Rejection) else json.loads(encode(r)) for r in results]


def test_a_prediction_event_has_every_field():
    event = {"event_id": "e-1", "customer_id": "c-42", "product": "i-15", "profile": paper.CUSTOMER}
    reason = {"expert": 9, "when": "Age = M and CPU = A and Battery = G", "favours": "Average"}
    assert scored(event, reasons=1) == [
        {
            "event_id": "e-1",
            "customer_id": "c-42",
            "model": "laptops",
            "version": 3,
            "digest": paper.model().digest[:12],
            "arm": "live",
            "rollout": None,
            "unknown": [],
            "predictions": [
                {
                    "product": "i-15",
                    "rating": "Average",
                    "probabilities": {"Poor": 0.2957, "Average": 0.5702, "Good": 0.1342},
                    "ignorance": 0.0883,
                    "satisfaction": 0.1342,
                    "decision": "skip",
                    "ask_next": None,
                    "reasons": [reason | {"weight": 0.5291}],
                }
            ],
        }
    ]


@pytest.mark.parametrize(
    ("given", "key", "expected"),
    [
        ({}, b"c-9", ("topic:0:7", "c-9")),
        ({}, None, ("topic:0:7", None)),
        ({}, b"\xff\x00", ("topic:0:7", "ff00")),
        ({"event_id": 0, "customer_id": 42.0}, b"c-9", ("0", "42")),
    ],
)
def test_ids_default_to_the_records_own_and_come_out_as_text(given, key, expected):
    (result,) = scored({"profile": {}, **given}, key=key)
    assert (result["event_id"], result["customer_id"]) == expected


def test_case_spaces_and_extra_fields_change_nothing():
    untidy = {f" {name.upper()}": f"{value.lower()} " for name, value in paper.CUSTOMER.items()}
    clean, other = scored({"profile": paper.CUSTOMER}, {"profile": untidy | {"x": {"y": [1]}}})
    assert clean == other


def test_absent_null_empty_and_unseen_values_are_named_as_unknown():
    profile = {"Age": "M", "Expertise": None, "CPU": "A", "Battery": "", "Audio": "superb"}
    (result,) = scored({"profile": profile})
    assert result["unknown"] == ["Expertise", "Battery", "Audio", "Video"]
    assert result["predictions"][0]["rating"] == "Average"


def test_without_satisfied_ratings_nothing_is_recommended_or_skipped():
    (result,) = scored({"profile": paper.CUSTOMER}, model=paper.model(satisfied=()))
    assert (result["predictions"][0]["satisfaction"], result["predictions"][0]["decision"]) == (
        None,
        None,
    )


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"", "NotJson"),
        (b'{"profile": {"Age": "\xff"}}', "NotJson"),
        (b'{"profile": {', "NotJson"),
        (b"[1]", "InvalidEvent"),
        (b"{}", "InvalidEvent"),
        (b'{"profile": 3}', "InvalidEvent"),
        (b'{"profile": {}, "top": 0}', "InvalidEvent"),
        (b'{"profile": {}, "top": 101}', "InvalidEvent"),
        (b'{"profile": {"a": "%s"}}' % (b"x" * MAX_EVENT_BYTES), "EventTooLarge"),
        (b'{"profile": {"a": %s}}' % (b"[" * MAX_DEPTH + b"]" * MAX_DEPTH), "EventTooDeep"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_event_is_rejected_and_its_neighbours_are_scored(content, kind):
    good = {"profile": paper.CUSTOMER}
    before, bad, after = scored(good, content, good)
    assert bad.kind == kind
    assert before == after == scored(good)[0]


def test_brackets_inside_text_are_not_depth():
    (result,) = scored({"profile": {"note": '\\"' + "[" * 100}})
    assert not isinstance(result, Rejection)


def test_a_bug_that_one_event_triggers_costs_only_that_event(monkeypatch):
    model = paper.model()
    columns = model.predictor.featurizer.columns
    monkeypatch.setattr(
        model.predictor.featurizer,
        "columns",
        lambda ps: columns([p for p in ps if 1 / p.get("n", 1)]),
    )
    results = scored(*({"profile": {"n": n}} for n in range(-3, 4)), model=model)
    assert [isinstance(result, Rejection) for result in results] == [n == 0 for n in range(-3, 4)]
    assert "ZeroDivisionError" in results[3].message


@given(
    st.sampled_from(["paper", "fitted"]).flatmap(reference.documents),
    st.lists(reference.profiles, min_size=2, max_size=70),
)
def test_an_answer_does_not_depend_on_its_batch(document, profiles):
    model, events = Model(document), [{"profile": profile} for profile in profiles]
    assert scored(*events, model=model) == [scored(event, model=model)[0] for event in events]
