"""Turns records that name a schema into JSON, so that all who read them need know nothing else."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

import msgspec

from needrate.stream.schemas.client import SchemaRegistry, UnusableSchema
from needrate.stream.schemas.readers import Readers, SchemaId

from .records import SCHEMA_HEADERS, Records, Transcoded, Unreadable

_KEY_HEADER, _VALUE_HEADER = SCHEMA_HEADERS
_BINARY_KEY_BYTES = 8, 16
"""A long or a UUID can start like a schema's id."""


class _Unfetched(Exception):
    pass


class Transcoder:
    def __init__(self, registry: SchemaRegistry) -> None:
        self._readers, self._reads_keys = Readers(registry), registry.reads_keys

    async def transcode(self, records: Records) -> Records:
        """Raises RegistryUnavailable, and then they must be fetched again."""
        return {source: await self._all(fetched) for source, fetched in records.items()}

    async def _all(self, records: Sequence[Any]) -> list[Any]:
        done: list[Any] = []
        unusable: dict[SchemaId, str] = {}
        while len(done) < len(records):
            try:
                for at in range(len(done), len(records)):
                    done.append(self._one(records[at], unusable))
            except _Unfetched as missing:
                try:
                    await self._readers.fetch(missing.args[0])
                except UnusableSchema as error:
                    unusable[missing.args[0]] = str(error)
        return done

    def _one(self, record: Any, unusable: dict[SchemaId, str]) -> Any:
        if not hasattr(record, "timestamp"):
            return record
        key, value, headers = record.key, record.value, record.headers
        named = dict(headers) if headers else _NO_HEADERS
        try:
            if value is not None:
                value = self._json(value, named.get(_VALUE_HEADER), unusable)
        except UnusableSchema as error:
            return _unreadable(record, str(error))
        try:
            if key and self._reads_keys and (not key[0] or named.get(_KEY_HEADER)):
                key = _unquoted(self._json(key, named.get(_KEY_HEADER), unusable))
        except ValueError as error:
            if len(key) not in _BINARY_KEY_BYTES or _KEY_HEADER in named:
                return _unreadable(record, f"its key can't be read: {error}")
        if value is record.value and key is record.key:
            return record
        return Transcoded(record.offset, key, value, headers, record.timestamp, record)

    def _json(self, content: bytes, header: bytes | None, unusable: dict[SchemaId, str]) -> bytes:
        """The schema's id is in a header, or else after a zero byte at the start."""
        schema_id: SchemaId
        if header:
            size = 17 if header[0] else 5
            number = int.from_bytes(header[1:size])
            schema_id = UUID(int=number) if header[0] else number
            content = header[size:] + content
        elif len(content) >= 5 and not content[0]:
            schema_id, content = int.from_bytes(content[1:5]), content[5:]
        else:
            return content
        if (read := self._readers.get(schema_id)) is None:
            if schema_id in unusable:
                raise UnusableSchema(unusable[schema_id])
            raise _Unfetched(schema_id)
        try:
            return read(content)
        except MemoryError:
            raise
        except Exception as error:  # Each format has errors of its own.
            raise UnusableSchema(
                f"it does not fit the schema that it names: {error!r:.300}"
            ) from None


_NO_HEADERS: dict[str, bytes | None] = {}


def _unquoted(key: bytes) -> bytes:
    return msgspec.json.decode(key, type=str).encode() if key.startswith(b'"') else key


def _unreadable(record: Any, problem: str) -> Unreadable:
    return Unreadable(record.offset, problem, record.key, record.value, headers=record.headers)
