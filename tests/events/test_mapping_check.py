import json

from needrate.events.decoding.mapping import FieldMapping
from needrate.events.decoding.mapping_check import (
    ENOUGH_EVENTS,
    PROFILE_FIELDS,
    MappingCheck,
    MappingLog,
)


def checked(mapping, *messages):
    check = MappingCheck(mapping, PROFILE_FIELDS)
    check.see(json.dumps(message).encode() for message in messages)
    return check


def test_a_path_that_no_event_has_is_reported_with_one_that_ends_the_same_way():
    mapping = FieldMapping({"customer_id": ["after.id"], "profile.use": ["main_use"]}, copy=["url"])
    message = {"id": 1, "payload": {"after": {"id": 7, "mainUse": "trail"}}}
    assert checked(mapping, message, {}).findings() == [
        "No event of 2 has a value at after.id, for --field customer_id;"
        ' did you mean "payload.after.id"?',
        "No event of 2 has a value at main_use, for --field profile.use;"
        ' did you mean "payload.after.mainUse"?',
        "No event of 2 has a value at url, for --copy url",
    ]


def test_one_alternative_in_one_event_will_do_and_fields_of_other_commands_do_not_count():
    mapping = FieldMapping({"customer_id": ["user", "cookie"], "rating": ["stars"]})
    assert checked(mapping, *[{}] * 500, {"cookie": "c"}).findings() == []


def test_only_a_missing_path_is_blamed_for_skipping_every_event():
    mapping = FieldMapping(only={"op": frozenset("c")})
    assert checked(mapping, {"type": "c"}).skips_every_event
    assert not checked(mapping, {"op": "d"}).skips_every_event
    assert not checked(mapping).skips_every_event


def test_a_stream_logs_each_finding_once(caplog):
    check = MappingLog(FieldMapping(copy=["url"]), PROFILE_FIELDS)
    check.see([b"{}"] * (ENOUGH_EVENTS - 1))
    assert caplog.messages == []
    for _ in range(3):
        check.see([b"{}"] * ENOUGH_EVENTS)
        check.see_text_key(b'"701"')
    path, key = caplog.messages
    assert path.endswith("for --copy url")
    assert key.endswith("--field customer_id=key:json")
