import json

import pytest

from needrate.events.decoding.mapping import FieldMapping
from needrate.stream.interaction_reader import is_rating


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
    assert is_rating(json.dumps(message).encode(), FieldMapping(fields)) == expected


@pytest.mark.parametrize(("columns", "expected"), [(["Age"], True), (["Age", "Value"], False)])
def test_a_flat_events_value_makes_a_purchase_unless_it_is_the_models_column(columns, expected):
    mapping = FieldMapping({"profile": ["."]}).for_model(columns)
    assert is_rating(b'{"customer_id": 7, "value": 9}', mapping) == expected
