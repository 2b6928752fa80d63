import asyncio

import pytest

from needrate.common.troubles import Troubles
from needrate.stream.http.access import Refused
from needrate.stream.kafka.record_format import ProducerRecord
from needrate.stream.worker import outbox, write_queue
from needrate.stream.worker.outbox import Outbox
from needrate.stream.worker.write_queue import WriteQueue


class Recorder:
    def __init__(self):
        self.values = []

    async def deliver(self, writes):
        self.values += [record.value for each in writes for record in each.records]

    async def close(self):
        pass


def keep(folder, values):
    """As a worker does that never reaches Kafka. Gives the values that it refused."""
    queue, refused = WriteQueue(Recorder(), Outbox(folder), print, Troubles()), []
    for value in values:
        try:
            queue.add({"topic": [ProducerRecord(None, value, b"", 1)]})
        except Refused:
            refused.append(value)
    asyncio.run(queue.close())
    return refused


def send(folder):
    async def work():
        queue = WriteQueue(recorder, Outbox(folder), print, troubles)
        sending = asyncio.create_task(queue.keep_sending())
        await asyncio.sleep(0)
        await queue.close()
        await sending

    recorder, troubles = Recorder(), Troubles()
    asyncio.run(work())
    return recorder.values, troubles.current()


def test_only_one_worker_holds_a_file_and_a_failure_keeps_it(tmp_path):
    async def send_twice():
        async with sender.oldest() as while_written:
            writer.seal()
        with pytest.raises(TimeoutError):
            async with sender.oldest(), writer.oldest() as while_sent:
                raise TimeoutError
        async with sender.oldest() as (_, content):
            return while_written, while_sent, content

    writer, sender = Outbox(tmp_path), Outbox(tmp_path)
    writer.append(b"records")
    assert asyncio.run(send_twice()) == (None, None, b"records")
    assert not list(tmp_path.iterdir())


def test_past_its_limits_a_request_is_refused_and_every_other_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "MOST_BYTES", 1 << 20)
    monkeypatch.setattr(write_queue, "MOST_BYTES", 5 << 20)
    values = [letter * (3 << 20) for letter in (b"a", b"b", b"c", b"d")]
    assert keep(tmp_path, values) == values[3:]
    assert send(tmp_path) == (values[:3], {})


def test_a_file_that_is_cut_short_gives_its_first_records_and_reports_the_loss(tmp_path):
    keep(tmp_path, [b"first", b"second"])
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-3])
    values, troubles = send(tmp_path)
    assert values == [b"first"] and f"{path} is damaged" in troubles["loss"]
