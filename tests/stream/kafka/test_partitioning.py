from aiokafka.partitioner import murmur2
from hypothesis import given
from hypothesis import strategies as st

from needrate.stream.kafka.partitioning import partitions_for


@given(st.lists(st.binary(max_size=40)), st.integers(1, 1000))
def test_keys_go_where_aiokafkas_port_of_the_java_hash_sends_them(keys, partitions):
    assert partitions_for(keys, partitions) == [
        (murmur2(k) & 0x7FFFFFFF) % partitions for k in keys
    ]
