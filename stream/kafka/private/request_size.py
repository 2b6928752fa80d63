"""Keeps the produce requests of every producer in this process under 1 MB.

Event Hubs closes the connection on a larger one, and aiokafka would send it again for ever. Its
`max_request_size` limits only single records: a request holds a batch of every partition that the
broker leads. No setting chooses the class that gathers those, so its method is replaced.
"""

from collections import Counter
from collections.abc import Set
from typing import Any

from aiokafka.producer.message_accumulator import MessageAccumulator

MOST_BATCH_BYTES = 990_000
"""One that is no larger fits in a request, whatever the names of its topic and transaction."""

_PARTITION_BYTES = 300
"""The most that a request adds to each batch, which is mainly the topic's name."""

stock_drain = MessageAccumulator.drain_by_nodes


def limit_requests() -> None:
    MessageAccumulator.drain_by_nodes = _drain


def _drain(accumulator: Any, ignore_nodes: Any, muted_partitions: Set[Any] = frozenset()) -> Any:
    """A batch that is held back is ahead of all later ones for the next request."""
    sizes: Counter[int] = Counter()
    held = set(muted_partitions)
    for partition, (batch, *_) in accumulator._batches.items():
        if partition not in held and not batch.is_empty():
            leader = accumulator._cluster.leader_for_partition(partition)
            size = batch._builder.size() + _PARTITION_BYTES
            if sizes[leader] and sizes[leader] + size > MOST_BATCH_BYTES:
                held.add(partition)
            else:
                sizes[leader] += size
    return stock_drain(accumulator, ignore_nodes, held)
