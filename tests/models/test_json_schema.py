import jsonschema
import pytest

from needrate.models.json_schema import schema


@pytest.mark.parametrize(
    ("event", "is_valid"),
    [
        ({"list": "trending"}, True),
        ({"anchors": ["b3"]}, True),
        ({"placement": "basket"}, True),
        ({"history": {"b3": 5}}, True),
        ({"list": None, "top": 3}, False),
    ],
)
def test_some_fields_stand_in_for_the_profile(event, is_valid):
    assert jsonschema.Draft202012Validator(schema(None, "profile")).is_valid(event) == is_valid
