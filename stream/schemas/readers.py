"""Finds the reader for each schema that records name."""

import asyncio
import time
from collections.abc import Callable
from uuid import UUID

from . import avro, protobuf
from .client import OwnPaths, Schema, SchemaRegistry, UnusableSchema

SchemaId = int | UUID
Reader = Callable[[bytes], bytes]
"""From a record's body to JSON. It may raise anything."""

_MOST_KEPT = 10_000
_UNKNOWN_FOR_SECONDS = 10


class Readers(dict[SchemaId, Reader]):
    """A schema never changes, so each is fetched once."""

    def __init__(self, registry: SchemaRegistry) -> None:
        super().__init__()
        self._registry = registry
        self._unusable: dict[SchemaId, tuple[float, str]] = {}

    async def fetch(self, schema_id: SchemaId) -> None:
        """Raises UnusableSchema, or RegistryUnavailable."""
        until, cause = self._unusable.get(schema_id, (0, ""))
        if time.monotonic() > until:
            try:
                schema = await self._registry.fetch(schema_id)
                paths = self._registry.own_paths
                self[schema_id] = await asyncio.to_thread(_reader, schema_id, schema, paths)
                return
            except UnusableSchema as error:
                if len(self._unusable) > _MOST_KEPT:
                    self._unusable.clear()
                cause = str(error)
                self._unusable[schema_id] = time.monotonic() + _UNKNOWN_FOR_SECONDS, cause
        raise UnusableSchema(cause)


def _reader(schema_id: SchemaId, schema: Schema, own_paths: OwnPaths) -> Reader:
    if schema.kind == "JSON":
        return bytes
    try:
        if schema.kind == "PROTOBUF":
            return protobuf.reader(schema, own_paths)
        return avro.reader(schema)
    except OSError:  # This machine's fault, such as a full disk, and not the schema's.
        raise
    except Exception as error:
        raise UnusableSchema(f"schema {schema_id} can't be used: {error!r:.400}") from None
