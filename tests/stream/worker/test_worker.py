import json
import signal
import socket
from collections import defaultdict
from itertools import groupby

import pytest
from aiokafka.partitioner import murmur2

from support import paper
from support.pipeline import event, ids, version, wait_for


def by_partition(records):
    grouped = defaultdict(list)
    for record in records:
        grouped[record.partition].append(record)
    return grouped


def test_each_event_is_answered_in_order_under_its_key_and_partition(pipeline):
    pipeline.send(5000)
    worker = pipeline.start()
    outputs, inputs = by_partition(pipeline.drained()), by_partition(pipeline.read(pipeline.input))
    assert "starts with a backlog of 5,000 events" in worker.output()
    for partition in range(4):
        assert ids(outputs[partition]) == ids(inputs[partition])
        assert [r.key for r in outputs[partition]] == [r.key for r in inputs[partition]]
    assert [path.name for path in pipeline.folder.iterdir() if path.is_dir()] in ([], ["cache"])


def test_an_output_of_another_size_is_partitioned_as_java_would(pipeline):
    pipeline.create(pipeline.output, 3)
    pipeline.send(200)
    pipeline.start()
    records = pipeline.drained()
    assert [r.partition for r in records] == [(murmur2(r.key) & 0x7FFFFFFF) % 3 for r in records]
    assert sorted(ids(records)) == list(range(200))


def test_a_bad_record_becomes_a_dead_letter_and_its_neighbours_are_scored(pipeline):
    values = [event(0), b"\xffnot json", event(1), None, event(2)]
    pipeline.produce(values, key=b"k", partition=2, headers=[("origin", b"web")])
    pipeline.start()
    assert ids(pipeline.drained(5)) == [0, 1, 2]
    (letter,) = pipeline.read(pipeline.dead_letters)
    headers = {name.removeprefix("__connect.errors."): text for name, text in letter.headers}
    assert (letter.key, letter.value) == (b"k", b"\xffnot json")
    assert headers.pop("exception.message").startswith(b"the event is not JSON")
    assert b":2:1:" in headers.pop("needrate.record.id")
    assert headers == {
        "origin": b"web",
        "topic": pipeline.input.encode(),
        "partition": b"2",
        "offset": b"1",
        "exception.class.name": b"NotJson",
    }


def test_two_workers_follow_a_publish_and_a_rollback_without_loss_or_repeat(pipeline):
    def all_end_with(number):
        def holds(records):
            parts = by_partition(records).values()
            return len(parts) == 4 and all(version(part[-1]) == number for part in parts)

        return holds

    pipeline.start_sharing(2)
    with pipeline.steady_feed():
        pipeline.read(until=all_end_with(1))
        pipeline.registry.publish(paper.model(1))
        pipeline.read(until=all_end_with(2))
        pipeline.registry.rollback()
        pipeline.read(
            until=lambda rs: (
                all_end_with(1)(rs)
                and all(any(version(r) == 2 for r in part) for part in by_partition(rs).values())
            )
        )
    records = pipeline.drained()
    assert sorted(ids(records)) == list(range(pipeline.sent))
    for part in by_partition(records).values():
        assert [number for number, _ in groupby(map(version, part))] == [1, 2, 1]
    named = {(version(record), json.loads(record.value)["digest"]) for record in records}
    assert named == {(n + 1, paper.model(n).digest[:12]) for n in (0, 1)}


def test_kill_9_loses_nothing(pipeline):
    victim, _ = pipeline.start_sharing(2)
    with pipeline.steady_feed():
        wait_for(lambda: pipeline.committed() > 500)
        victim.stop(signal.SIGKILL)
        at_kill = pipeline.sent
        wait_for(lambda: pipeline.sent > at_kill + 500)
    assert set(ids(pipeline.drained())) == set(range(pipeline.sent))


def test_workers_that_join_and_leave_in_good_order_repeat_nothing(pipeline):
    first = pipeline.start()
    with pipeline.steady_feed():
        wait_for(pipeline.committed)
        pipeline.start()
        before = pipeline.committed()
        wait_for(lambda: pipeline.committed() > before)
        assert first.stop(signal.SIGTERM) == 0
    assert sorted(ids(pipeline.drained())) == list(range(pipeline.sent))
    assert "Traceback" not in first.output()


def test_a_new_group_can_skip_the_backlog_but_never_what_comes_later(pipeline):
    pipeline.send(100)
    pipeline.start("--from", "latest").stop()
    pipeline.send(10)
    pipeline.start("--from", "latest")
    assert sorted(ids(pipeline.drained())) == list(range(100, 110))


def test_a_missing_input_topic_is_named_and_not_created(pipeline):
    done = pipeline.run("serve", pipeline.name, "--input-topic", f"{pipeline.input}x")
    assert done.returncode == 1
    assert f'no topic "{pipeline.input}x"' in done.stderr
    assert pipeline.partitions(f"{pipeline.input}x") == pipeline.partitions(pipeline.output) == 0


@pytest.mark.parametrize(
    ("variable", "address"), [("NEEDRATE_KAFKA", "{}"), ("NEEDRATE_REDIS", "redis://{}")]
)
def test_a_worker_that_cannot_reach_a_server_says_so_and_stays(pipeline, variable, address):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}"
        worker = pipeline.start(env={variable: address.format(place)}, wait_for="trying again")
        assert place in worker.output()
        assert worker.stop() == 0


def test_a_worker_with_no_partitions_stands_by_and_takes_over(pipeline):
    pipeline.create(single := f"{pipeline.name}.single", 1)
    pipeline.input = pipeline.env["NEEDRATE_INPUT_TOPIC"] = single
    workers = [pipeline.start(), pipeline.start()]
    (spare,) = wait_for(lambda: [w for w in workers if w.output().endswith("stands by\n")])
    workers.remove(spare)
    assert workers[0].stop() == 0
    pipeline.send(10)
    assert ids(pipeline.drained()) == list(range(10))


def test_batches_shrink_to_what_the_output_topic_takes(pipeline):
    pipeline.create(pipeline.output, 4, {"max.message.bytes": "5000"})
    pipeline.send(500)
    pipeline.start()
    assert sorted(ids(pipeline.drained())) == list(range(500))
