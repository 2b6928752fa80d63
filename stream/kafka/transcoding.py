"""Turns records that name a schema into JSON, so that all who read them need know nothing else."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any
from uuid import UUID

import msgspec

from needrate.stream.schemas import avro, protobuf
from needrate.stream.schemas.client import Schema, SchemaId, SchemaRegistry, UnusableSchema
from needrate.stream.schemas.exact_decimals import json_reader

from .fetched import SCHEMA_HEADERS, Records, Transcoded, Unreadable

_KEY_HEADER, _VALUE_HEADER = SCHEMA_HEADERS
_ORIGIN_HEADER = "__connect.errors.topic"
_NO_HEADERS: dict[str, bytes | None] = {}
_BINARY_KEY_BYTES = 8, 16
"""A long or a UUID can start like a schema's id."""

Named = tuple[SchemaId, str]
"""A schema's id, and the subject under which it is looked up."""
Reader = Callable[[bytes], bytes]
"""From a record's body to JSON. It may raise anything."""

_UNKNOWN_FOR_SECONDS = 10


class Transcoder:
    def __init__(self, registry: SchemaRegistry, update_topics: Collection[str] = ()) -> None:
        """A record on `update_topics` changes only the fields that it has."""
        self._registry, self._update_topics = registry, update_topics
        self._topics: dict[str, _TopicTranscoder] = {}

    async def transcode(self, records: Records) -> Records:
        """Raises RegistryUnavailable, and then they must be fetched again."""
        for topic in {source.topic for source in records} - self._topics.keys():
            of_updates = topic in self._update_topics and not self._registry.whole_rows
            self._topics[topic] = _TopicTranscoder(self._registry, topic, of_updates)
        return {
            source: await self._topics[source.topic].transcode(fetched, records)
            for source, fetched in records.items()
        }


class _TopicTranscoder:
    def __init__(self, registry: SchemaRegistry, topic: str, of_updates: bool) -> None:
        self._keys, self._values = _Readers(registry), _Readers(registry, of_updates)
        self._topic, self._reads_keys = topic, registry.reads_keys
        # An enriched visit is under the key that the visit had.
        self._subjects = f"{topic.removesuffix('.enriched')}-key", f"{topic}-value"

    async def transcode(self, records: Sequence[Any], whole_fetch: Records) -> list[Any]:
        done: list[Any] = []
        self._keys.forget_old_failures()
        self._values.forget_old_failures()
        while len(done) < len(records):
            try:
                for at in range(len(done), len(records)):
                    done.append(self._record(records[at]))
            except _Unfetched as missing:
                readers, named = missing.args
                await readers.fetch(named, self._others(named, records[len(done)], whole_fetch))
        return done

    def _others(self, named: Named, record: Any, whole_fetch: Records) -> Iterator[Named]:
        """Schemas whose being readable shows that no right is missing for this one."""
        may_be_no_id = len(record.key or b"") in _BINARY_KEY_BYTES and named[1].endswith("-key")
        seen = {named}
        for other in (*self._keys, *self._values, *self._named_in(whole_fetch)):
            if other not in seen and (may_be_no_id or other[1] == named[1]):
                seen.add(other)
                yield other

    def _named_in(self, whole_fetch: Records) -> Iterator[Named]:
        for source, records in whole_fetch.items():
            for record in records if source.topic == self._topic else ():
                if hasattr(record, "timestamp"):
                    headers = dict(record.headers)
                    subjects = self._subjects_of(headers)
                    parts = zip((record.key, record.value), SCHEMA_HEADERS, subjects, strict=True)
                    for content, header, subject in parts:
                        if content and (framed := _framed(content, headers.get(header))):
                            yield framed[0], subject

    def _subjects_of(self, headers: dict[str, bytes | None]) -> tuple[str, str]:
        """A dead letter's schemas are those of the topic that it came from."""
        if origin := headers.get(_ORIGIN_HEADER):
            topic = origin.decode(errors="replace")
            return f"{topic}-key", f"{topic}-value"
        return self._subjects

    def _record(self, record: Any) -> Any:
        if not hasattr(record, "timestamp"):
            return record
        key, value = record.key, record.value
        headers = dict(record.headers) if record.headers else _NO_HEADERS
        key_subject, value_subject = self._subjects_of(headers)
        try:
            if value is not None and (framed := _framed(value, headers.get(_VALUE_HEADER))):
                value = self._values.to_json(value_subject, *framed)
        except UnusableSchema as error:
            return _unreadable(record, str(error))
        # A prediction's key has a schema of another topic, and nothing reads it.
        reads_key = key and self._reads_keys and headers.get("ce_type") != b"needrate.prediction"
        try:
            if reads_key and (framed := _framed(key, headers.get(_KEY_HEADER))):
                key = _unquoted(self._keys.to_json(key_subject, *framed))
        except ValueError as error:
            if len(key) not in _BINARY_KEY_BYTES or _KEY_HEADER in headers:
                return _unreadable(record, f"its key can't be read: {error}")
        if value is record.value and key is record.key:
            return record
        return Transcoded(record.offset, key, value, record.headers, record.timestamp, record)


def _framed(content: bytes, header: bytes | None) -> tuple[SchemaId, bytes] | None:
    """The schema's id is in a header, or else after a zero byte at the start."""
    if header:
        size = 17 if header[0] else 5
        number = int.from_bytes(header[1:size])
        return UUID(int=number) if header[0] else number, header[size:] + content
    if len(content) >= 5 and not content[0]:
        return int.from_bytes(content[1:5]), content[5:]
    return None


def _unquoted(key: bytes) -> bytes:
    return msgspec.json.decode(key, type=str).encode() if key.startswith(b'"') else key


def _unreadable(record: Any, problem: str) -> Unreadable:
    return Unreadable(record.offset, problem, record.key, record.value, headers=record.headers)


class _Unfetched(Exception):
    pass


class _Readers(dict[Named, Reader]):
    """A schema never changes, so each is fetched once."""

    def __init__(self, registry: SchemaRegistry, of_updates: bool = False) -> None:
        super().__init__()
        self._registry, self._of_updates = registry, of_updates
        self._unusable: dict[Named, tuple[float, str]] = {}
        """Why each can't be used, and until when that is believed."""

    def forget_old_failures(self) -> None:
        """Between batches only, so that each batch asks for a schema at most once."""
        now = time.monotonic()
        self._unusable = {named: why for named, why in self._unusable.items() if why[0] > now}

    async def fetch(self, named: Named, others: Iterable[Named]) -> None:
        """Raises RegistryUnavailable. `others` are as for the registry's."""
        try:
            schema = await self._registry.fetch(*named, others)
            self[named] = await asyncio.to_thread(self._reader, named[0], schema)
        except UnusableSchema as error:
            self._unusable[named] = time.monotonic() + _UNKNOWN_FOR_SECONDS, str(error)

    def to_json(self, subject: str, schema_id: SchemaId, body: bytes) -> bytes:
        if (read := self.get(named := (schema_id, subject))) is None:
            if named in self._unusable:
                raise UnusableSchema(self._unusable[named][1])
            raise _Unfetched(self, named)
        try:
            return read(body)
        except MemoryError:
            raise
        except Exception as error:  # Each format has errors of its own.
            problem = f"it does not fit the schema that it names: {error!r:.300}"
            raise UnusableSchema(problem) from None

    def _reader(self, schema_id: SchemaId, schema: Schema) -> Reader:
        try:
            if schema.kind == "PROTOBUF":
                return protobuf.reader(schema, self._registry.own_paths, self._of_updates)
            return json_reader(schema) if schema.kind == "JSON" else avro.reader(schema)
        except OSError:  # This machine's fault, such as a full disk, and not the schema's.
            raise
        except Exception as error:
            raise UnusableSchema(f"schema {schema_id} can't be used: {error!r:.400}") from None
