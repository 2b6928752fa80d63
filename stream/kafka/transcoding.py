"""Turns records that name a schema into JSON, so that all who read them need know nothing else."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any
from uuid import UUID

import msgspec

from needrate.stream.schemas.client import SchemaId, SchemaRegistry, UnusableSchema
from needrate.stream.schemas.readers import Named, Readers

from .fetched import SCHEMA_HEADERS, Records, Transcoded, Unreadable

_KEY_HEADER, _VALUE_HEADER = SCHEMA_HEADERS
_ORIGIN_HEADER = "__connect.errors.topic"
_BINARY_KEY_BYTES = 8, 16
"""A long or a UUID can start like a schema's id."""


class _Unfetched(Exception):
    pass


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
        self._keys, self._values = Readers(registry), Readers(registry, of_updates)
        self._topic, self._reads_keys = topic, registry.reads_keys
        # An enriched visit is under the key that the visit had.
        self._subjects = f"{topic.removesuffix('.enriched')}-key", f"{topic}-value"

    async def transcode(self, records: Sequence[Any], whole_fetch: Records) -> list[Any]:
        done: list[Any] = []
        unusable: dict[Named, str] = {}
        while len(done) < len(records):
            try:
                for at in range(len(done), len(records)):
                    done.append(self._record(records[at], unusable))
            except _Unfetched as missing:
                readers, named = missing.args
                others = self._others(named, records[len(done)], whole_fetch)
                try:
                    await readers.fetch(named, others)
                except UnusableSchema as error:
                    unusable[named] = str(error)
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

    def _record(self, record: Any, unusable: dict[Named, str]) -> Any:
        if not hasattr(record, "timestamp"):
            return record
        key, value = record.key, record.value
        headers = dict(record.headers) if record.headers else _NO_HEADERS
        key_subject, value_subject = self._subjects_of(headers)
        try:
            if value is not None and (framed := _framed(value, headers.get(_VALUE_HEADER))):
                value = _json(self._values, value_subject, *framed, unusable)
        except UnusableSchema as error:
            return _unreadable(record, str(error))
        # A prediction's key has a schema of another topic, and nothing reads it.
        reads_key = key and self._reads_keys and headers.get("ce_type") != b"needrate.prediction"
        try:
            if reads_key and (framed := _framed(key, headers.get(_KEY_HEADER))):
                key = _unquoted(_json(self._keys, key_subject, *framed, unusable))
        except ValueError as error:
            if len(key) not in _BINARY_KEY_BYTES or _KEY_HEADER in headers:
                return _unreadable(record, f"its key can't be read: {error}")
        if value is record.value and key is record.key:
            return record
        return Transcoded(record.offset, key, value, record.headers, record.timestamp, record)


_NO_HEADERS: dict[str, bytes | None] = {}


def _framed(content: bytes, header: bytes | None) -> tuple[SchemaId, bytes] | None:
    """The schema's id is in a header, or else after a zero byte at the start."""
    if header:
        size = 17 if header[0] else 5
        number = int.from_bytes(header[1:size])
        return UUID(int=number) if header[0] else number, header[size:] + content
    if len(content) >= 5 and not content[0]:
        return int.from_bytes(content[1:5]), content[5:]
    return None


def _json(
    readers: Readers, subject: str, schema_id: SchemaId, body: bytes, unusable: dict[Named, str]
) -> bytes:
    if (read := readers.get(named := (schema_id, subject))) is None:
        if named in unusable:
            raise UnusableSchema(unusable[named])
        raise _Unfetched(readers, named)
    try:
        return read(body)
    except MemoryError:
        raise
    except Exception as error:  # Each format has errors of its own.
        raise UnusableSchema(f"it does not fit the schema that it names: {error!r:.300}") from None


def _unquoted(key: bytes) -> bytes:
    return msgspec.json.decode(key, type=str).encode() if key.startswith(b'"') else key


def _unreadable(record: Any, problem: str) -> Unreadable:
    return Unreadable(record.offset, problem, record.key, record.value, headers=record.headers)
