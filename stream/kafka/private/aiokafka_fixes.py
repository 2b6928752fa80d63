"""Mends what aiokafka has no setting or hook for. Importing this mends it for the whole process."""

from collections import Counter
from collections.abc import Set
from typing import Any
from weakref import WeakSet

from aiokafka import conn, errors
from aiokafka.conn import AIOKafkaConnection, CloseReason
from aiokafka.errors import KafkaConnectionError, KafkaError
from aiokafka.producer.message_accumulator import MessageAccumulator

_RETRIABLE = {
    2: "CORRUPT_MESSAGE",
    9: "REPLICA_NOT_AVAILABLE",
    13: "NETWORK_EXCEPTION",
    72: "LISTENER_NOT_FOUND",
    74: "FENCED_LEADER_EPOCH",
    75: "UNKNOWN_LEADER_EPOCH",
    78: "OFFSET_NOT_AVAILABLE",
    88: "UNSTABLE_OFFSET_COMMIT",
    89: "THROTTLING_QUOTA_EXCEEDED",
    100: "UNKNOWN_TOPIC_ID",
    103: "INCONSISTENT_TOPIC_ID",
}


stock_send = AIOKafkaConnection.send

MOST_BATCH_BYTES = 990_000
"""One that is no larger fits in a request, whatever the names of its topic and transaction."""

_PARTITION_BYTES = 300
"""The most that a request adds to each batch, which is mainly the topic's name."""

stock_drain = MessageAccumulator.drain_by_nodes
_retried = WeakSet[MessageAccumulator]()


class InvalidRecord(errors.BrokerResponseError):  # type: ignore[misc]
    errno, message = 87, "INVALID_RECORD"


def _complete_error_codes() -> None:
    """aiokafka decides from this table what to try again. Left alone, it takes several passing
    errors for fatal ones, and a refused record for an unknown error.
    """
    errors.kafka_errors[InvalidRecord.errno] = InvalidRecord
    for code, name in _RETRIABLE.items():
        new = type(name, (errors.BrokerResponseError,), {"errno": code, "message": name})
        error = errors.kafka_errors.setdefault(code, new)
        error.retriable = error.invalid_metadata = True


class TokenRefused(KafkaConnectionError):  # type: ignore[misc]
    pass


class _Authenticator(conn.OAuthAuthenticator):  # type: ignore[misc]
    """A broker refuses a token in its answer to it (RFC 7628), which aiokafka takes for success."""

    async def step(self, payload: bytes | None) -> Any:
        # Amazon MSK answers a success with details of the session.
        if payload and b'"status"' in payload:
            raise TokenRefused
        return await super().step(payload)


def _send(connection: Any, request: Any, expect_response: bool = True) -> Any:
    """Makes a write to a socket that has just closed an error which aiokafka expects.

    uvloop raises RuntimeError there, where asyncio stays silent. That would end the client's task
    that fetches metadata, and all who then asked for metadata would wait for ever.
    """
    try:
        return stock_send(connection, request, expect_response)
    except RuntimeError as error:
        if isinstance(error, KafkaError) or not connection._writer.is_closing():
            raise
        connection.close(reason=CloseReason.CONNECTION_BROKEN)
        raise KafkaConnectionError(f"the connection has closed: {error}") from None


def _drain(accumulator: Any, ignore_nodes: Any, muted_partitions: Set[Any] = frozenset()) -> Any:
    """Once a request has failed, keeps all under 1 MB. A batch that is held back leads the next.

    Event Hubs closes the connection on a larger one, and aiokafka would send it again for ever. Its
    `max_request_size` limits only single records, not the batches that a request gathers. Other
    brokers take a backlog a tenth faster in large requests.
    """
    if any(batch.retry_count for batch, *_ in accumulator._batches.values()):
        _retried.add(accumulator)
    if accumulator not in _retried:
        return stock_drain(accumulator, ignore_nodes, muted_partitions)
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


def stop_sending(producer: Any) -> None:
    """`stop` waits for unsent batches, and an idempotent producer retries for ever. It would go on
    in the background, and might write an old batch long after its replacement had.
    """
    producer._closed = True
    if task := producer._sender.sender_task:
        task.cancel()


_complete_error_codes()
conn.OAuthAuthenticator = _Authenticator
AIOKafkaConnection.send = _send
MessageAccumulator.drain_by_nodes = _drain
