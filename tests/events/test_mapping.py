import pytest

from needrate.events.decoding.mapping import SKIPPED, FieldMapping, UpdateMapping
from needrate.events.decoding.paths import at
from support import paper, scoring


def scored(mapping, message):
    return scoring.scored(message, mapping=mapping)[0]


OWN = scored(FieldMapping(), {"customer_id": 42, "product": "x1", "profile": paper.CUSTOMER})


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"profile": ["."]}, {"customer_id": "42", "product": "x1", **paper.CUSTOMER}),
        (
            {"profile": ["traits"], "customer_id": ["userId", "anonymousId"], "product": ["p.sku"]},
            {"userId": None, "anonymousId": 42, "p": {"sku": "x1"}, "traits": paper.CUSTOMER},
        ),
        (
            {"profile": ["payload.after"], "customer_id": ["payload.after.id"]},
            {"product": "x1", "payload": {"after": {"id": 42, **paper.CUSTOMER}}},
        ),
    ],
    ids=["flat", "Segment", "Debezium"],
)
def test_another_shape_gets_the_same_answer(fields, message):
    assert scored(FieldMapping(fields), message) == OWN


def test_paths_lead_through_objects_lists_and_keys_with_dots():
    message = {"a": [{"b.c": 1}], "d.e": 2}
    paths = ["a.0.b.c", "d.e", "a.1", "a.b", "d", "a.0.b.c.d"]
    assert [at(message, path) for path in paths] == [1, 2, None, None, None, None]


def test_copied_paths_go_to_the_context_and_are_null_where_absent():
    answer = scored(FieldMapping(copy=["page.url", "none"]), {"profile": {}, "page": {"url": "/a"}})
    assert answer["context"] == {"page.url": "/a", "none": None}
    assert "context" not in OWN


def test_only_takes_any_value_of_a_path_and_needs_every_path():
    mapping = FieldMapping(only={"op": frozenset("cu"), "v": frozenset("2")})
    messages = [{"op": "C", "v": 2.0}, {"op": "u", "v": "2"}, {"op": "d", "v": 2}, {"op": "c"}]
    skipped = [scored(mapping, {"profile": {}} | message) is SKIPPED for message in messages]
    assert skipped == [False, False, True, True]


@pytest.mark.parametrize("message", [{}, {"traits": 5}, []])
def test_a_rejection_says_where_the_profile_was_sought(message):
    rejection = scored(FieldMapping({"profile": ["traits"]}), message)
    assert rejection.kind == "InvalidEvent"
    assert rejection.message.endswith("--field looks for profile at traits")


@pytest.mark.parametrize(
    ("message", "profile"),
    [
        ({"traits": {"AGE": "Y", "CPU": "A"}, "years": "M"}, {"Age": "M", "CPU": "A"}),
        ({"traits": {"Age": "Y", "band": "M"}, "years": ""}, {"Age": "M"}),
        ({"traits": {"Age": "Y"}}, {"Age": "Y"}),
        ({"years": "M", "CPU": "A"}, {"Age": "M"}),
    ],
    ids=["wins", "in turn", "not found", "no profile"],
)
def test_a_column_is_fed_from_any_path(message, profile):
    mapping = FieldMapping({"profile": ["traits"], "profile.age": ["years", "traits.band"]})
    assert scored(mapping, message) == scored(FieldMapping(), {"profile": profile})


@pytest.mark.parametrize(
    ("after", "words"),
    [('{"id": 7}', "JSON inside a string"), ({"id": {"int": 7}}, "end its path in .int")],
)
def test_a_rejection_names_the_encoding_that_caused_it(after, words):
    mapping = FieldMapping({"profile": ["after"], "customer_id": ["after.id"]})
    assert words in scored(mapping, {"after": after}).message


@pytest.mark.parametrize("mapping", [FieldMapping(), FieldMapping({"profile": ["profile"]})])
@pytest.mark.parametrize("word", [b"NaN", b"Infinity", b"-Infinity"])
def test_a_number_that_json_lacks_is_null_but_text_is_left_alone(mapping, word):
    event = b'{"event_id": "a \\" NaN, -Infinity", "top": %b, "profile": {"Age": %b, "CPU": "A"}}'
    answer = scored(mapping, event % (word, word))
    assert answer == scored(mapping, event % (b"null", b"null"))
    assert answer["event_id"] == 'a " NaN, -Infinity'
    assert scored(mapping, event % (word, word + b"x")).kind == "NotJson"


def test_an_update_has_an_id_and_attributes():
    fields = {"id": ["sku"], "attributes": ["row"], "attributes.price": ["cost.net"]}
    mapping = UpdateMapping(fields, owner="product")
    update = {"sku": 7, "row": {"sku": 7, "Price": 1, "colour": None}, "cost": {"net": 2}}
    assert mapping.id_in(update, b"key", {}) == "7"
    assert mapping.attributes_in(update) == {"colour": None, "price": 2}
    assert [mapping.id_in({"product": "x"}, key, {}) for key in (None, b"key")] == ["x", None]
