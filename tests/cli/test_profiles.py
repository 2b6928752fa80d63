"""Files of events, as `predict` and `send` read them."""

import gzip
import json

import pytest

from needrate.cli.event_files import read_events
from needrate.events.decoding.mapping import FieldMapping
from support import paper
from support.pipeline import cause, run

LINE = '{"customer_id": "Zoë", "profile": {"Age": "M"}}\r\n'
GOOD, BAD = LINE.encode(), LINE.encode("windows-1252")


def predict(folder, content):
    paper.model().save(folder / "model.json")
    (folder / "events.jsonl").write_bytes(content)
    done = run("predict", "model.json", "events.jsonl", cwd=folder)
    return done, [json.loads(line)["customer_id"] for line in done.stdout.splitlines()]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_events_may_start_with_a_byte_order_mark(tmp_path, encoding):
    done, customers = predict(tmp_path, (LINE * 2).encode(encoding))
    assert (done.returncode, customers) == (0, ["Zoë", "Zoë"])


@pytest.mark.parametrize(
    "content",
    [
        GOOD + BAD + GOOD,
        GOOD + b"\0\0\0\n" + GOOD,
        (LINE + LINE.replace("ë", "\ud800") + LINE).encode("utf-16", "surrogatepass"),
    ],
    ids=["windows-1252", "nul", "half a utf-16 pair"],
)
def test_predict_rejects_only_the_line_with_a_bad_byte(tmp_path, content):
    done, customers = predict(tmp_path, content)
    assert (done.returncode, customers) == (1, ["Zoë", "Zoë"])
    assert "events.jsonl:2: the event is not JSON in UTF-8" in done.stderr


def test_a_sent_line_with_a_bad_byte_is_the_only_dead_letter(pipeline, tmp_path):
    pipeline.registry.publish(paper.model())
    (tmp_path / "events.jsonl").write_bytes(GOOD + BAD + GOOD)
    assert "Sent 3 events" in pipeline.run("send", tmp_path / "events.jsonl").stderr
    pipeline.start()
    customers = [json.loads(record.value)["customer_id"] for record in pipeline.drained(3)]
    assert customers == ["Zoë", "Zoë"]
    (letter,) = pipeline.read(pipeline.dead_letters)
    assert (cause(letter), letter.value) == ("NotJson", BAD.strip())


def events(path, fields=(), **options):
    batches, _ = read_events(path, None, FieldMapping(dict(fields)), **options)
    return [json.loads(message.content) for batch in batches for message in batch]


@pytest.mark.parametrize("text", [LINE * 2, json.dumps([json.loads(LINE)] * 2, indent=2)])
def test_events_may_be_gzipped_lines_or_an_array(tmp_path, text):
    (path := tmp_path / "events.json.gz").write_bytes(gzip.compress(text.encode()))
    assert events(path) == [json.loads(LINE)] * 2


def test_a_tables_ids_are_exact_and_its_lists_are_lists(tmp_path):
    (path := tmp_path / "t.csv").write_text('who;bike;tags\n701.0;1,234;["a", "b"]\n')
    (event,) = events(path, {"customer_id": ["who"]}, ids=["Bike"])
    assert event["customer_id"] == "701"
    assert event["profile"] == {"who": "701", "bike": "1,234", "tags": ["a", "b"]}
