import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from needrate.events.decoding.decoder import ProfileDecoder
from needrate.events.decoding.mapping import FieldMapping
from needrate.events.types import MAX_DEPTH, MAX_EVENT_BYTES, Rejection
from needrate.models import Model
from needrate.recommend.query import Options
from needrate.scoring.batch import Deployed, RunningRollout
from needrate.scoring.pipeline import Pipeline
from needrate.stream.worker.drift import Drift
from support import paper, reference, shop
from support.scoring import as_messages, scored


def test_a_prediction_event_has_every_field():
    event = {"event_id": "e-1", "customer_id": "c-42", "product": "i-15", "profile": paper.CUSTOMER}
    reason = {"expert": 9, "when": "Age = M and CPU = A and Battery = G", "favours": "Average"}
    assert scored(event, options=Options(reasons=1)) == [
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
                    "title": None,
                    "known": None,
                    "rating": "Average",
                    "probabilities": {"Poor": 0.2957, "Average": 0.5702, "Good": 0.1342},
                    "expected": None,
                    "ignorance": 0.0883,
                    "satisfaction": 0.1342,
                    "decision": "skip",
                    "ask_next": None,
                    "reasons": [reason | {"weight": 0.5291}],
                    "because": [],
                    "interest": None,
                    "score": None,
                    "why": [],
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


@pytest.fixture
def decoded(monkeypatch):
    """Every content that has been decoded."""
    seen, decode_all = [], ProfileDecoder.decode_all
    monkeypatch.setattr(
        ProfileDecoder,
        "decode_all",
        lambda own, all_, _: seen.extend(all_) or decode_all(own, all_),
    )
    return seen


def test_a_bug_that_one_event_triggers_costs_only_that_event(monkeypatch, decoded):
    model = paper.model()
    recommend = model.recommender.recommend
    monkeypatch.setattr(
        model.recommender,
        "recommend",
        lambda all_, *more: recommend([q for q in all_ if 1 / q.profile["n"]], *more),
    )
    results = scored(*({"profile": {"n": n}} for n in range(-3, 4)), model=model)
    assert [isinstance(result, Rejection) for result in results] == [n == 0 for n in range(-3, 4)]
    assert "ZeroDivisionError" in results[3].message
    assert len(decoded) == 7


def test_a_shadow_answers_the_events_that_were_decoded_for_the_live_model(decoded):
    rollout = RunningRollout("r", "seed", None, Deployed("laptops", 2, paper.model(1)))
    messages = as_messages([{"profile": {}, "customer_id": "c"}, {"profile": {}}, b"{"])
    list(Pipeline().run(messages, Deployed("laptops", 1, paper.model(), rollout)))
    enrolled, anonymous, broken = messages
    shadow = json.loads(enrolled.shadow.output)
    assert (shadow["version"], shadow["arm"], shadow["rollout"]) == (2, "shadow", "r")
    assert (anonymous.shadow, broken.shadow, len(decoded)) == (None, None, 3)


@pytest.mark.parametrize(
    "ranking", [{}, {"product": " "}, {"products": [f"p{n}" for n in range(5000)]}], ids=len
)
def test_a_slice_holds_many_cheap_events_or_few_rankings(ranking):
    cheap = [{"profile": {}, "product": "p1"}, {"profile": {"ITEM": "p2"}}] * 200
    messages = as_messages(cheap + [{"profile": {"use": "games"}, **ranking}] * 6 + cheap)
    parts = Pipeline().run(messages, Deployed("shop", 1, shop.slow_model()), lambda: 0.006)
    assert list(map(len, parts)) == [400, 1, 1, 1, 1, 1, 1, 400]


def test_drift_counts_the_products_that_were_scored_wherever_the_event_names_them():
    model = shop.model(100)
    drift = Drift(model.document.attributes)
    events = [{"profile": {}, "product": f"p{n % 100}"} for n in range(4900)]
    events += [{"profile": {"price": n}, "product": f"new-{n}"} for n in range(100)]
    events += [{"profile": {"price": 3}, "products": ["p1", "new"]}] * 10
    scored(*events, model=model, observe=lambda _, lists: drift.add(lists.inputs.codes))
    assert drift.distances() == pytest.approx({"item": 0.02, "price": 0}, abs=0.003)


def test_an_empty_list_of_products_gets_no_predictions():
    (result,) = scored({"profile": {}, "products": []}, model=shop.model(3))
    assert result["predictions"] == []


@given(
    st.sampled_from(["paper", "fitted"]).flatmap(reference.documents),
    st.lists(reference.profiles, min_size=2, max_size=70),
)
def test_an_answer_does_not_depend_on_its_batch(document, profiles):
    model, events = Model(document), [{"profile": profile} for profile in profiles]
    assert scored(*events, model=model) == [scored(event, model=model)[0] for event in events]


@pytest.mark.parametrize("mapping", [FieldMapping(), FieldMapping({"profile": ["traits"]})])
def test_a_history_can_stand_in_for_the_profile(mapping):
    events = {"history": {"p0": "good"}}, {"history": ["p0"]}
    answer, rejection = scored(*events, model=shop.model(2), mapping=mapping)
    assert ([one["product"] for one in answer["predictions"]], rejection.kind) == (
        ["p1"],
        "InvalidEvent",
    )
