"""Asks what topics are like now, without making a broker create them."""

import asyncio
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from aiokafka.conn import collect_hosts, create_conn
from aiokafka.errors import KafkaError, TopicAuthorizationFailedError
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest_v4
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
    TaggedFields,
)

from .connection import CONNECT_SECONDS, explain, find_the_cause
from .kafka_settings import Kafka

_TEXT, _TAGS, _NODES = CompactString("utf-8"), ("tags", TaggedFields), CompactArray(Int32)
_ID = ("id_high", Int64), ("id_low", Int64)
_PARTITIONS = CompactArray(
    *(("error_code", Int16), ("partition", Int32), ("leader", Int32), ("leader_epoch", Int32)),
    *(("replicas", _NODES), ("isr", _NODES), ("offline_replicas", _NODES), _TAGS),
)


class _Response(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 10
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        (
            "brokers",
            CompactArray(("node", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), _TAGS),
        ),
        *(("cluster_id", _TEXT), ("controller_id", Int32)),
        (
            "topics",
            CompactArray(
                *(("error_code", Int16), ("topic", _TEXT), *_ID, ("is_internal", Boolean)),
                *(("partitions", _PARTITIONS), ("topic_rights", Int32), _TAGS),
            ),
        ),
        *(("cluster_rights", Int32), _TAGS),
    )


class _WithIds(RequestStruct):  # type: ignore[misc]
    """Version 10 is the first with topic ids, and aiokafka stops at 5."""

    API_KEY, API_VERSION, FLEXIBLE_VERSION, RESPONSE_TYPE = 3, 10, True, _Response
    SCHEMA = Schema(
        ("topics", CompactArray(*_ID, ("topic", _TEXT), _TAGS)),
        *(("create", Boolean), ("cluster_rights", Boolean), ("topic_rights", Boolean), _TAGS),
    )


class _Request(Request[MetadataRequest_v4 | _WithIds]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, topics: list[str]) -> None:
        self._topics = topics

    def build(self, kind: Any) -> Any:
        if kind is _WithIds:
            return kind([(0, 0, name, {}) for name in self._topics], False, False, False, {})
        return kind(self._topics, False)


@dataclass(frozen=True)
class Topic:
    """It has no partitions if it is missing, or hidden by its access rights."""

    id: str
    """It changes if the topic is deleted and made again. Empty before Kafka 2.8."""
    partitions: int
    replicas: int
    is_hidden: bool
    leaderless: list[int]
    under_replicated: list[int]


class Metadata:
    """Keeps one connection, to whichever broker answers."""

    def __init__(self, kafka: Kafka) -> None:
        self._kafka = kafka
        self._brokers = deque((host, port) for host, port, _ in collect_hosts(kafka.servers))
        self._connection: Any = None

    async def describe(self, topics: Iterable[str]) -> dict[str, Topic]:
        request = _Request(sorted(topics))
        for _ in range(len(self._brokers) + bool(self._connection)):
            try:
                async with asyncio.timeout(CONNECT_SECONDS):
                    response = await self._send(request)
            except (OSError, KafkaError):
                continue
            named = {(entry["host"], entry["port"]) for entry in response["brokers"]}
            self._brokers.extend(named.difference(self._brokers))
            return {entry["topic"]: _topic(entry) for entry in response["topics"]}
        await find_the_cause(self._kafka)
        raise explain(ConnectionError(), self._kafka)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    async def _send(self, request: _Request) -> Any:
        try:
            if self._connection is None:
                self._brokers.rotate()
                options = self._kafka.security_options()
                self._connection = await create_conn(*self._brokers[0], **options)
            return (await self._connection.send(request)).to_object()
        except BaseException:
            self.close()
            raise


def _topic(found: dict[str, Any]) -> Topic:
    parts, halves = found["partitions"], (found.get("id_high", 0), found.get("id_low", 0))
    return Topic(
        id="".join(f"{half % 2**64:016x}" for half in halves if any(halves)),
        partitions=len(parts),
        replicas=len(parts[0]["replicas"]) if parts else 0,
        is_hidden=found["error_code"] == TopicAuthorizationFailedError.errno,
        leaderless=sorted(entry["partition"] for entry in parts if entry["leader"] < 0),
        under_replicated=sorted(
            p["partition"] for p in parts if len(p["isr"]) < len(p["replicas"])
        ),
    )
