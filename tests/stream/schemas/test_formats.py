"""Records that confluent-kafka's serializers write, with a real Schema Registry."""

import asyncio
import json
import signal
import ssl
import sys
from base64 import b64encode
from datetime import UTC, datetime
from decimal import Decimal
from importlib import import_module
from pathlib import Path

import grpc_tools.protoc
import pytest
import trustme
from aiokafka import TopicPartition
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from needrate.common.troubles import Troubles
from needrate.stream.kafka.producer import TopicRecords
from needrate.stream.kafka.transcoding import Transcoder
from needrate.stream.monitor.status import status
from needrate.stream.schemas.client import SchemaRegistry
from needrate.stream.worker.avro_output import AvroOutput
from support import paper
from support.additions import without_additions
from support.mishaps import assert_recovers, assert_stalled
from support.pipeline import cause, event, fetch, ids, says, wait_for
from support.store import collected
from support.web import serving

pytestmark = pytest.mark.xdist_group("schemas")

PROFILE = {"Age": "M", "CPU": "A", "Battery": "G"}
TIME = datetime(2031, 3, 1, tzinfo=UTC)
COPIED = {"paid": 12.5, "weight": 22.99, "at": "2031-03-01T00:00:00Z", "count": 0}
PROTOS = {
    "shop_traits.proto": """syntax = "proto3"; package shop;
        message Traits { enum Level { A = 0; G = 1; } string Age = 1; Level CPU = 2;
                         Level Battery = 3; optional string Video = 4; }""",
    "shop_visit.proto": """syntax = "proto3"; package shop;
        import "shop_traits.proto";
        import "google/protobuf/timestamp.proto";
        message Other {}
        message Outer { message Visit { int64 event_id = 1; Traits traits = 2; double paid = 3;
            float weight = 4; google.protobuf.Timestamp at = 5; int32 count = 6; } }""",
    "shop_updates.proto": """syntax = "proto3"; package shop;
        message Updates { message First { int32 age = 1; } map<string, string> tags = 1;
            message Second { int32 pages = 1; }
            message Third { int32 price = 1; bool available = 2; } }""",
}


def record(name, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    for field in listed:
        if isinstance(field["type"], list):
            field["default"] = None
    return {"type": "record", "name": name, "fields": listed}


def context(topic, part=MessageField.VALUE):
    return SerializationContext(topic, part)


def avro(client, topic, schema, value, part=MessageField.VALUE, references=()):
    registered = Schema(json.dumps(schema), "AVRO", list(references))
    return AvroSerializer(client, registered)(value, context(topic, part))


def avro_visits(client, topic):
    """The second has a later version of the schema."""
    level = {"type": "enum", "name": "Level", "symbols": ["A", "G"]}
    traits = record("Traits", Age=["null", "string"], CPU=level, Battery=["null", "Level"])
    client.register_schema(f"{topic}-traits", Schema(json.dumps(traits), "AVRO"))
    fields = {
        "event_id": "long",
        "traits": "Traits",
        "paid": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        "weight": ["null", "float"],
        "at": {"type": "long", "logicalType": "timestamp-millis"},
        "count": "int",
    }
    visit = COPIED | {"traits": PROFILE, "paid": Decimal("12.50"), "at": TIME}
    references = [SchemaReference("Traits", f"{topic}-traits", 1)]
    return [
        avro(
            client,
            topic,
            record("Visit", **fields, **more),
            visit | {"event_id": number},
            references=references,
        )
        for number, more in [(1, {}), (2, {"added": ["null", "string"]})]
    ]


def compiled(module, folder, monkeypatch):
    for name, text in PROTOS.items():
        (folder / name).write_text(text)
    built_in = Path(grpc_tools.__file__).with_name("_proto")
    options = f"-I{folder}", f"-I{built_in}", f"--python_out={folder}"
    assert grpc_tools.protoc.main(["protoc", *options, *PROTOS]) == 0
    monkeypatch.setattr(sys, "path", [str(folder), *sys.path])
    return import_module(f"{module}_pb2")


def protobuf_visit(client, topic, folder, monkeypatch):
    kind = compiled("shop_visit", folder, monkeypatch).Outer.Visit
    visit = kind(event_id=3, traits=PROFILE, paid=12.5, weight=22.99, at=TIME)
    return ProtobufSerializer(kind, client)(visit, context(topic))


def test_three_formats_get_the_predictions_of_json(pipeline, client, tmp_path, monkeypatch):
    topic, plain = pipeline.input, COPIED | {"traits": PROFILE}
    as_json = JSONSerializer(
        json.dumps(
            {
                "$schema": "http://json-schema.org/draft-07/schema#",
                "title": "Visit",
                "type": "object",
            }
        ),
        client,
    )
    values = [
        json.dumps(plain | {"event_id": 0}).encode(),
        *avro_visits(client, topic),
        protobuf_visit(client, f"{topic}.protobuf", tmp_path, monkeypatch),
        as_json(plain | {"event_id": 4}, context(f"{topic}.json")),
    ]
    key = avro(client, topic, record("Key", id="long"), {"id": 701}, MessageField.KEY)
    bad = [b"\0\0\1\0\0unknown", values[1][:-3], values[1] + b"more", values[3][:-1]]
    pipeline.produce([*bad, *values], key=key, partition=0)
    header = [("__value_schema_id", values[1][:5])]
    pipeline.produce([values[1][5:]], key=key, partition=0, headers=header)

    fields = "--field=profile=traits", "--field=customer_id=key:json:id"
    pipeline.start(*fields, *(f"--copy={name}" for name in COPIED))
    records = pipeline.drained(10)
    assert ids(records) == [0, 1, 2, 3, 4, 1] and {one.key for one in records} == {key}
    first, *others = (json.loads(one.value) | {"event_id": ""} for one in records)
    assert others == [first] * 5 and (first["customer_id"], first["context"]) == ("701", COPIED)
    letters = pipeline.read(pipeline.dead_letters)
    assert [(cause(one), one.value) for one in letters] == [("UnreadableRecord", b) for b in bad]
    assert b"has no schema 65536" in dict(letters[0].headers)["__connect.errors.exception.message"]


def test_updates_that_are_declared_around_a_map_keep_their_names_and_gain_no_zeros(
    pipeline, client, tmp_path, monkeypatch
):
    kinds = compiled("shop_updates", tmp_path, monkeypatch).Updates
    pipeline.produce(
        [
            ProtobufSerializer(type(update), client)(update, context(pipeline.input))
            for update in (kinds.First(age=1), kinds.Second(pages=2), kinds.Third(price=3))
        ],
        partition=0,
    )
    registry = SchemaRegistry(url=pipeline.env["NEEDRATE_SCHEMA_REGISTRY"])
    fetched = {TopicPartition(pipeline.input, 0): pipeline.read(pipeline.input)}
    (updates,) = asyncio.run(Transcoder(registry, [pipeline.input]).transcode(fetched)).values()
    assert [json.loads(one.value) for one in updates] == [{"age": 1}, {"pages": 2}, {"price": 3}]


def test_a_binary_key_that_starts_like_a_schemas_id_stops_nothing(pipeline, client):
    keys = (701).to_bytes(8), b"\0" + b"\xff" * 15, b"\0\0\1\0\0unknown"
    for number, key in enumerate(keys):
        pipeline.produce([event(number)], key=key, partition=0)
    pipeline.start()
    assert [one.key for one in pipeline.drained(3)] == list(keys[:2])
    (letter,) = pipeline.read(pipeline.dead_letters)
    assert b"its key can't be read" in dict(letter.headers)["__connect.errors.exception.message"]


def test_a_registry_is_waited_for_and_without_one_a_dead_letter_says_what_to_set(
    pipeline, client, apicurio, tmp_path
):
    schema = record("Visit", event_id="long", profile={"type": "map", "values": "string"})
    values = [
        avro(client, pipeline.input, schema, {"event_id": n, "profile": PROFILE}) for n in (0, 1)
    ]
    pipeline.produce(values[:1], partition=0)
    unaware = pipeline.start(env={"NEEDRATE_SCHEMA_REGISTRY": ""})
    says(unaware, "looks like Avro, Protobuf or JSON Schema")
    pipeline.drained(1), unaware.stop()
    pipeline.create(pipeline.feedback, 1)
    pipeline.produce([b'{"customer_id": 7, "rating": "Good"}'], pipeline.feedback)
    options = "-o", tmp_path / "new.csv"
    said = pipeline.run("collect", pipeline.name, *options, env={"NEEDRATE_SCHEMA_REGISTRY": ""})
    assert "Visits that can't be read: 1. For example: it looks like Avro" in said.stderr

    state = {"secret": "another"}

    def behind_a_login(request, body):
        login = b64encode(f"shop:{state['secret']}".encode()).decode()
        if request.headers["Authorization"] != f"Basic {login}":
            return 401, b""
        answered, text = fetch(apicurio.url, request.path)
        return answered, text.encode()

    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with serving(behind_a_login, tls) as url:
        given = {
            "": url,
            "_USERNAME": "shop",
            "_PASSWORD": "hush",
            "_CA_FILE": str(tmp_path / "ca.pem"),
        }
        env = {f"NEEDRATE_SCHEMA_REGISTRY{name}": value for name, value in given.items()}
        worker = pipeline.start(env=env)
        pipeline.produce(values[1:], partition=0)
        assert_stalled(
            pipeline, worker, "schemas", "answered 401; check NEEDRATE_SCHEMA_REGISTRY_USER"
        )
        apicurio.child.process.send_signal(signal.SIGSTOP)
        try:
            state["secret"] = "hush"
            says(worker, "can't reach the Schema Registry")
        finally:
            apicurio.child.process.send_signal(signal.SIGCONT)
        assert ids(pipeline.drained(2)) == [1]
    assert_recovers(worker)
    assert "hush" not in worker.output()
    assert "scored: 1; still rejected: 0" in pipeline.run("replay", pipeline.name).stdout


def test_avro_output_is_read_by_confluent_and_by_our_own_commands(pipeline, client, tmp_path):
    options = "--output-format=avro", "--copy=page"
    worker = pipeline.start(*options, "--exactly-once")
    pipeline.start(command="monitor")
    pipeline.produce([event(0, page={"path": "/"})])
    pipeline.registry.publish(paper.model(1))
    says(worker, "@2 (")
    answered = json.loads(fetch(worker, "/predict", event(1, page={"path": "/"}))[1])
    records = sorted(pipeline.read(until=lambda got: len(got) == 2), key=lambda one: one.value[6:7])
    read = AvroDeserializer(client)(records[1].value, context(pipeline.output))
    assert without_additions(read | {"context": answered["context"]}, answered) == answered
    assert dict(records[1].headers)["content-type"] == b"application/avro"
    assert client.get_versions(f"{pipeline.output}-value") == [1]
    printed = pipeline.run("schema", "--output-format=avro").stdout
    assert json.loads(printed) == json.loads(
        client.get_latest_version(f"{pipeline.output}-value").schema.schema_str
    )

    tailed = pipeline.run("tail", "--count=2").stdout.splitlines()
    assert answered in [without_additions(json.loads(line), answered) for line in tailed]
    rating = record("Rating", customer_id="string", rating="string")
    value = avro(client, pipeline.feedback, rating, {"customer_id": "c-1", "rating": "Good"})
    pipeline.produce([value], pipeline.feedback)
    wait_for(lambda: status(pipeline.registry).ratings["joined"] == 1)
    pipeline.run("collect", pipeline.name, "-o", table := tmp_path / "new.csv")
    assert [row["Rating"] for row in collected(table)] == ["Good"]


def test_deliveries_that_start_together_register_one_version(pipeline, client):
    registry = SchemaRegistry(url=pipeline.env["NEEDRATE_SCHEMA_REGISTRY"])
    topics = [f"{pipeline.output}-{number}" for number in range(20)]
    output = AvroOutput(registry, topics, Troubles())

    async def deliver():
        for topic in topics:
            await asyncio.gather(*(output([TopicRecords(None, topic, [])]) for _ in range(2)))

    asyncio.run(deliver())
    assert [client.get_versions(f"{topic}-value") for topic in topics] == [[1]] * len(topics)
