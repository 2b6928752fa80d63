"""RecordBatch must stand in for aiokafka's builder."""

import inspect
import re

import pytest
from aiokafka.producer import message_accumulator
from aiokafka.producer.message_accumulator import BatchBuilder
from hypothesis import given
from hypothesis import strategies as st

from needrate.stream.kafka.private.record_batch import RecordBatch
from needrate.stream.kafka.record_format import ProducerRecord, encode_headers

contents = st.none() | st.binary(max_size=4) | st.just(b"x" * 20_000)
headers = st.lists(st.tuples(st.text(max_size=3), contents), max_size=3)
few_and_many = pytest.mark.parametrize("copies", [1, 70])


@few_and_many
@given(st.lists(st.tuples(contents, contents, headers, st.integers(0, 2**42)), min_size=1))
def test_it_builds_the_bytes_that_aiokafka_does(copies, records):
    records = records * copies
    theirs = BatchBuilder(1 << 30, compression_type=0)
    for key, value, own, time in records:
        theirs.append(key=key, value=value, headers=own, timestamp=time)
    ours = RecordBatch(
        [
            ProducerRecord(key, value, encode_headers(own), time)
            for key, value, own, time in records
        ],
        1 << 30,
    )
    for batch in theirs, ours:
        batch._set_producer_state(7, 2, 1000)
    assert (ours._build(), ours.size()) == (theirs._build(), theirs.size())


@few_and_many
def test_it_takes_what_fits_but_always_one_record(copies):
    records = [ProducerRecord(None, b"x" * 100, encode_headers([]), 0)] * 5 * copies
    assert [RecordBatch(records, size).record_count() for size in (1, 250, 600)] == [1, 2, 5]


def test_it_has_all_that_the_producer_calls_but_append():
    source = inspect.getsource(message_accumulator).replace(inspect.getsource(BatchBuilder), "")
    called = set(re.findall(r"_builder\.(\w+)", source))
    assert called - set(dir(RecordBatch)) == {"append"}
