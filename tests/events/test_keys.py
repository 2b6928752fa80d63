"""Customer ids, from keys and from events."""

import pytest

from needrate.events.decoding.mapping import FieldMapping
from needrate.events.decoding.mapping_check import PROFILE_FIELDS, MappingCheck
from needrate.events.decoding.paths import likely_path, read_key
from support.scoring import scored

BIG = 2**70 + 1


def customer(paths, key=None, **fields):
    mapping = FieldMapping({"customer_id": paths} if paths else {})
    answers = scored(*[{"profile": {}} | fields] * 101, key=key, mapping=mapping)
    (found,) = {answer["customer_id"] for answer in answers}
    return found


@pytest.mark.parametrize(
    ("key", "path", "expected"),
    [
        (b'{"id": 701}', "key:json:id", "701"),
        (b'{"id": %d}' % BIG, "key:json:id", str(BIG)),
        (b'{"schema": {}, "payload": {"id": "0701"}}', "key:json:id", "0701"),
        (b'{"schema": {}, "payload": 701}', "key:json", "701"),
        (b'"701"', "key:json", "701"),
        (b"Struct{id=a,b}", "key:struct:id", "a,b"),
        ((2**62 + 1).to_bytes(8), "key:long", str(2**62 + 1)),
        ((5).to_bytes(8), "key:long", "5"),
        ((-701).to_bytes(4, signed=True), "key:int", "-701"),
    ],
)
def test_each_form_of_key_is_read_and_is_the_one_suggested(key, path, expected):
    assert (customer([path], key), likely_path(key)) == (expected, path)


@pytest.mark.parametrize("key", [b"701", b"12345678", b"c-42", b"{c}", bytes(range(200, 216))])
def test_no_form_is_suggested_for_an_ordinary_key(key):
    assert likely_path(key) is None


@pytest.mark.parametrize(
    ("key", "path"),
    [
        (b'{"id": 701}', "key:json"),
        (b'{"user": 701}', "key:json:id"),
        (b'{"id": true}', "key:json:id"),
        (b"c-42", "key:json"),
        (b"[" * 100_000, "key:json"),
        (b"Struct{user=701}", "key:struct:id"),
        (b"701", "key:long"),
    ],
    ids=range(7),
)
def test_a_key_that_does_not_fit_is_never_guessed(key, path):
    assert (read_key([path], key), customer([path], key)) == ({}, None)


def test_key_paths_take_their_turn():
    paths = ["user", "key:struct:id", "cookie"]
    assert customer(paths, b"Struct{shop=3,id=7}", user="u", cookie="c") == "u"
    assert customer(paths, b"Struct{shop=3,id=7}", cookie="c") == "7"
    assert customer(paths, None, cookie="c") == "c"


def test_a_field_that_is_named_like_a_key_path_is_still_found():
    assert customer(["key:json"], b'"7"', **{"key:json": "field"}) == "field"


@pytest.mark.parametrize("word", ["NULL", "\\N", "None", "undefined"])
def test_a_word_for_nothing_is_no_customer(word):
    assert customer([], customer_id=word) is None
    assert customer([], word.encode()) is None
    assert customer(["key:struct:id"], b"Struct{id=%b}" % word.encode()) is None
    assert customer([], b"k", customer_id=word) == "k"
    assert customer(["user", "cookie"], user=word, cookie="c") == "c"


def test_a_big_integer_id_is_exact():
    assert customer([], customer_id=BIG) == customer(["user"], user=BIG) == str(BIG)


def test_a_key_that_names_a_schema_is_not_taken_whole_in_silence():
    check = MappingCheck(FieldMapping(), PROFILE_FIELDS)
    check.see_text_key(key := b"\0\0\0\0\x07\xfa\x0a")
    for said in *check.findings(), FieldMapping({"customer_id": ["key:json:id"]}).misfit(key):
        assert said.endswith("(7); set NEEDRATE_SCHEMA_REGISTRY")
    assert len(check.findings()) == 1
