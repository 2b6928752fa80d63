import json

import pytest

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
        ({"rating": 4, "traits": {}}, {"profile": ["traits"]}, False),
    ],
)
def test_a_rating_has_a_rating_and_no_profile_of_its_own(message, fields, expected):
    assert SharedTopic(FieldMapping(fields)).holds_rating(json.dumps(message).encode()) == expected


@pytest.mark.parametrize(("columns", "expected"), [(["Age"], True), (["Age", "Value"], False)])
def test_a_flat_events_value_makes_a_purchase_unless_it_is_the_models_column(columns, expected):
    shared = SharedTopic.for_model(FieldMapping({"profile": ["."]}), columns)
    assert shared.holds_rating(b'{"customer_id": 7, "value": 9}') == expected
