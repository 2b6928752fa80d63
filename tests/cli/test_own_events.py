"""A team's own events, read with settings alone."""

import json
import re
import shlex
from pathlib import Path

import jsonschema
import pytest

from needrate.stream.monitor.status import status
from needrate.tables.reader import read_table
from support import paper
from support.pipeline import event, metrics, run, wait_for

EXPECTED = paper.model().predict([paper.CUSTOMER])[0]["predictions"]


@pytest.fixture
def model(tmp_path):
    paper.model().save(path := tmp_path / "model.json")
    return path


def test_a_topic_of_flat_events_is_scored(pipeline):
    pipeline.registry.publish(paper.model())
    pipeline.produce([json.dumps({"user": 42, **paper.CUSTOMER}).encode()])
    pipeline.start("--field", "profile=.", "--field", "customer_id=user")
    answer = json.loads(pipeline.drained(1)[0].value)
    assert (answer["customer_id"], answer["predictions"]) == ("42", EXPECTED)


def test_one_topic_of_segment_events_is_scored_monitored_and_collected(pipeline, tmp_path):
    pipeline.registry.publish(paper.model())
    pipeline.env |= {
        "NEEDRATE_FEEDBACK_TOPIC": pipeline.input,
        "NEEDRATE_FIELD": "profile=traits customer_id=userId rating=properties.stars",
    }
    identify = {"type": "identify", "userId": "u-1", "traits": paper.CUSTOMER, "page": {"url": "/"}}
    rated = {"type": "track", "event": "Product Rated", "userId": "u-1"}
    worker = pipeline.start("--only", "type=identify", "--copy", "page.url")
    pipeline.produce([json.dumps(identify).encode()])
    answer = json.loads(pipeline.drained(1)[0].value)
    assert (answer["predictions"], answer["context"]) == (EXPECTED, {"page.url": "/"})

    pipeline.produce([json.dumps(rated | {"properties": {"stars": "good"}}).encode()])
    assert len(pipeline.drained(2)) == 1
    assert metrics(worker)["skipped_events_total only"] == 1
    only_ratings = {"NEEDRATE_ONLY": "'event=Product Rated'"}
    pipeline.start(command="monitor", env=only_ratings)
    wait_for(lambda: status(pipeline.registry).live.figures.ratings == 1)
    wait_for(lambda: status(pipeline.registry).live.skipped_ratings == 1)
    assert status(pipeline.registry).live.malformed_ratings == 0

    pipeline.run("collect", pipeline.name, "-o", tmp_path / "new.csv", "--only=event=Product Rated")
    (row,) = read_table(tmp_path / "new.csv").to_dicts()
    assert row.pop("rated_at") and row == paper.CUSTOMER | {"Rating": "Good", "customer_id": "u-1"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("visits.csv", "user,kind,Age,CPU\nu-1,web,M,A\nu-2,app,Y,G\n"),
        ("visits.jsonl", '{"User":"u-1","Kind":"web","Age":"M","CPU":"A"}\n{"Kind":"app"}\n'),
    ],
)
def test_predict_honours_the_same_options(model, name, content):
    model.with_name(name).write_text(content)
    options = [
        "--field",
        "profile=.",
        "--field",
        "customer_id=User",
        "--copy",
        "Kind",
        "--only",
        "Kind=web",
    ]
    done = run("predict", model, model.with_name(name), *options)
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["customer_id"], answer["context"]) == (
        0,
        "u-1",
        {"Kind": "web"},
    )
    assert {"Age", "CPU"}.isdisjoint(answer["unknown"])


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--field=customer=x", 'did you mean "customer_id"'),
        ("--field=profile", "NAME=PATH"),
        ("--only=type", "PATH=VALUE"),
    ],
)
def test_a_mistaken_option_is_explained(model, option, words):
    done = run("predict", model, "-", option, stdin="")
    assert (done.returncode, words in done.stderr) == (2, True)


def test_the_schema_takes_real_events_and_refuses_what_a_worker_would(model):
    def validator(*options):
        schema = json.loads(run("schema", *options).stdout)
        jsonschema.Draft202012Validator.check_schema(schema)
        return jsonschema.Draft202012Validator(schema)

    answer = json.loads(run("predict", model, "-", stdin=event(1).decode()).stdout)
    validator("--event=prediction").validate(answer)
    validator().validate({"customer_id": "c", "rating": 5})
    profiles = validator(model, "--event=profile")
    profiles.validate({"profile": {"Age": "never seen", "other": 1}})
    assert not any(map(profiles.is_valid, [{}, {"profile": []}, {"profile": {}, "top": 0}]))
    listed = profiles.schema["$defs"]["ProfileEvent"]["properties"]["profile"]["properties"]
    assert {name: tuple(entry["examples"]) for name, entry in listed.items()} == {
        attribute.name: attribute.values for attribute in paper.ATTRIBUTES
    }


def test_a_flat_table_takes_each_path_in_turn_and_send_skips_what_only_does(pipeline, model):
    (rows := model.with_name("rows.jsonl")).write_text(
        '{"user": "u", "Age": "M", "page": "profile"}\n{"cookie": "k", "Age": "Y"}\n'
    )
    ids = "--field=customer_id=user", "--field=customer_id=cookie"
    lines = run("predict", model, rows, *ids).stdout.splitlines()
    assert [json.loads(line)["customer_id"] for line in lines] == ["u", "k"]
    pipeline.run("send", rows, *ids, "--field=profile=.", "--only=Age=Y")
    assert [record.key for record in pipeline.read(pipeline.input)] == [b"k"]


CHANGES = [
    {"op": op, "after": None if op == "d" else {"id": number, **paper.CUSTOMER}}
    for number, op in enumerate("rcud")
]
ENVELOPES = [{"schema": {"type": "struct"}, "payload": change} for change in CHANGES]


def as_lines(messages):
    return "\n".join(map(json.dumps, messages))


@pytest.mark.parametrize("messages", [CHANGES, ENVELOPES], ids=["plain", "envelope"])
def test_the_manuals_recipe_fits_debeziums_defaults(model, messages):
    manual = (Path(__file__).parents[2] / "docs/events.md").read_text()
    recipe = shlex.split(re.search(r"\| Debezium \| `(.*)` \|", manual)[1])
    done = run("predict", model, "-", *recipe, stdin=as_lines(messages))
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(a["customer_id"], a["predictions"]) for a in answers] == [(n, EXPECTED) for n in "012"]
    assert (done.returncode, done.stderr) == (0, "Events skipped by --only: 1\n")


def test_a_path_that_skips_every_event_fails_predict_and_send(pipeline, model):
    for command in ["predict", model], ["send"]:
        done = pipeline.run(*command, "-", "--only=op=c", stdin=as_lines(ENVELOPES))
        assert (done.returncode, 'did you mean "payload.op"?' in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("visits.csv", "user,cookie,years,Age,CPU\nNULL,c,M,Y,A\n"),
        ("visits.jsonl", '{"user": "NULL", "cookie": "c", "years": "M", "CPU": "A"}'),
    ],
)
def test_a_file_takes_columns_and_passes_over_key_paths(model, name, content):
    model.with_name(name).write_text(content)
    ids = [f"--field=customer_id={path}" for path in ("key:long", "user", "cookie")]
    columns = "--field=profile.Age=years", "--field=profile.CPU=CPU"
    answer = json.loads(run("predict", model, model.with_name(name), *ids, *columns).stdout)
    expected = paper.model().predict([{"Age": "M", "CPU": "A"}])[0]["predictions"]
    assert (answer["customer_id"], answer["predictions"]) == ("c", expected)
