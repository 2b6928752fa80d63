import json

import pytest

from needrate.events.decoding.decoder import ProfileDecoder
from needrate.events.decoding.mapping import FieldMapping
from needrate.events.decoding.shared_topic import SharedTopic


@pytest.mark.parametrize(
    ("message", "fields", "expected"),
    [
        ({"rating": "Good"}, {}, True),
        ({"rating": 0}, {}, True),
        ({"rating": ["malformed"]}, {}, True),
        ({"rating": "Good", "profile": None}, {}, True),
        ({"rating": "Good", "profile": {}}, {}, False),
        ({"rating": None}, {}, False),
        ([], {}, False),
        ({"value": 9}, {}, True),
        ({"value": 9, "profile": {}}, {}, False),
        ({"value": 9, "history": {}}, {}, False),
        ({"rating": "Good"}, {"profile": ["."]}, True),
        ({"Age": 3, "rating": ""}, {"profile": ["."]}, False),
        ({"track": {"stars": 4}}, {"rating": ["track.stars"]}, True),
        ({"kind": "view", "product": "a"}, {}, True),
        ({"order": 7, "products": ["a"]}, {}, True),
        ({"products": ["a"]}, {}, False),
        ({"kind": "view", "product": "a", "profile": {}}, {}, False),
        ({"kind": "view", "product": "a"}, {"customer_id": ["user"]}, True),
        ({"kind": "mobile", "order": "asc", "product": "a"}, {"customer_id": ["user"]}, False),
        ({"kind": "view", "product": "a"}, {"profile": ["."]}, False),
        ({"event": "Liked"}, {"profile": ["."], "kind": ["event"]}, True),
        ({"rating": 4, "traits": {}}, {"profile": ["traits"]}, False),
        ({"customer_id": 7, "previous_id": "k"}, {"profile": ["."]}, True),
        ({"customer_id": 7, "previous_id": "k", "Age": 3}, {"profile": ["."]}, False),
    ],
)
def test_a_rating_has_a_rating_and_no_profile_of_its_own(message, fields, expected):
    assert SharedTopic(FieldMapping(fields)).holds_rating(json.dumps(message).encode()) == expected


@pytest.mark.parametrize(("columns", "expected"), [(["Age"], True), (["Age", "Value"], False)])
def test_a_flat_events_value_makes_a_purchase_unless_it_is_the_models_column(columns, expected):
    shared = SharedTopic.for_model(FieldMapping({"profile": ["."]}), columns)
    assert shared.holds_rating(b'{"customer_id": 7, "value": 9}') == expected


def test_a_flat_visits_columns_stay_columns_and_its_feedback_is_skipped_in_any_batch():
    mapping = FieldMapping({"profile": ["."], "kind": ["event"]})
    visit = {"activity": "running", "repeats": True, "rank_by": "price", "order": "asc"}
    login = {"customer_id": 7, "previous_id": "k"}
    contents = [json.dumps(sent).encode() for sent in (visit, {"event": "view"}, login)] * 100
    decoder = ProfileDecoder(mapping, shared=SharedTopic(mapping))
    for _ in ("plain", "typed"):
        event, view, logged_in, *_ = decoder.decode_all(contents)
        assert (event.activity, event.repeats, event.rank_by) == (None, None, None)
        assert view.kind == logged_in.kind == "Skipped"
