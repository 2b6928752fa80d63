"""Stand-ins for registries that have contexts, and rights by subject."""

import asyncio
import json
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
from aiokafka import TopicPartition

from needrate.stream.kafka.transcoding import Transcoder
from needrate.stream.schemas.client import RegistryUnavailable, SchemaRegistry
from support.web import serving

TEXT, NUMBER = {"schema": '"string"'}, {"schema": '"long"'}
DENIED, MISSING = (403, {"error_code": 40301}), (404, {"error_code": 40403})


def record(schema_id, body=b"\2a", key=None, headers=()):
    value = schema_id.to_bytes(5) + body
    return SimpleNamespace(offset=0, key=key, value=value, headers=headers, timestamp=1)


def transcoded(known, otherwise, **by_topic):
    """Each record's JSON, or why it has none. `known` has the registry's answers, by path."""

    def answer(request, _):
        path = unquote(request.path[1:])
        status, body = (200, known[path]) if path in known else otherwise
        return status, json.dumps(body).encode()

    fetch = {TopicPartition(topic, 0): records for topic, records in by_topic.items()}
    with serving(answer) as url:
        done = asyncio.run(Transcoder(SchemaRegistry(url=url)).transcode(fetch))
    return [each.value or each.problem for records in done.values() for each in records]


@pytest.mark.parametrize(
    ("known", "records"),
    [
        ({"subjects/visits-value/versions/latest": TEXT}, [record(9)]),
        ({"schemas/ids/1": TEXT}, [record(9), record(1)]),
        ({"schemas/ids/1": TEXT}, [record(1), record(9)]),
    ],
    ids=["its subject can be read", "a later schema can", "an earlier one can"],
)
def test_an_unknown_id_that_gets_403_is_its_records_fault(known, records):
    outcomes = transcoded(known, DENIED, visits=records)
    (problem,) = (outcome for outcome in outcomes if outcome != b'"a"')
    assert "has no schema 9" in problem


def test_a_binary_key_that_gets_403_is_left_as_it_is():
    visit = record(1, key=b"\0" + b"\1" * 15)
    assert transcoded({"schemas/ids/1": TEXT}, DENIED, visits=[visit]) == [b'"a"']


@pytest.mark.parametrize(
    ("known", "otherwise", "advice"),
    [
        ({}, (401, {}), "check NEEDRATE_SCHEMA_REGISTRY_USERNAME"),
        ({}, DENIED, 'read the subject "orders-value"'),
        ({"schemas/ids/1": TEXT, "subjects": ["orders-value"]}, DENIED, 'subject "visits-value"'),
    ],
    ids=["a wrong login", "no rights", "rights to another topic's subject"],
)
def test_a_refused_login_or_a_missing_right_rejects_nothing(known, otherwise, advice):
    with pytest.raises(RegistryUnavailable, match=advice):
        transcoded(known, otherwise, orders=[record(1)], visits=[record(2), record(3)])


def test_one_id_is_another_schema_in_each_context():
    level = {"type": "enum", "name": "Level", "symbols": ["A", "G"]}
    known = {
        "schemas/ids/1": TEXT,
        "schemas/ids/1?subject=visits-value": NUMBER,
        "schemas/ids/1?subject=ratings-value": {
            "subject": ":.shop:ratings-value",
            "schema": '"Level"',
            "references": [{"name": "Level", "subject": "level", "version": 1}],
        },
        "subjects/:.shop:level/versions/1?deleted=true": {"schema": json.dumps(level)},
    }
    outcomes = transcoded(
        known,
        MISSING,
        visits=[record(1, b"\2")],
        ratings=[record(1, b"\2")],
        letters=[record(1, b"\4", headers=[("__connect.errors.topic", b"visits")])],
        named_after_records=[record(1)],
    )
    assert outcomes == [b"1", b'"G"', b"2", b'"a"']
