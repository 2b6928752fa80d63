"""Finds the reader for each schema that records name."""

import asyncio
import time
from collections.abc import Callable, Iterable

from needrate.stream.schemas import avro, protobuf
from needrate.stream.schemas import json_reader as json_schema

from .client import Schema, SchemaId, SchemaRegistry, UnusableSchema

Named = tuple[SchemaId, str]
"""A schema's id, and the subject under which it is looked up."""
Reader = Callable[[bytes], bytes]
"""From a record's body to JSON. It may raise anything."""

_MOST_KEPT = 10_000
_UNKNOWN_FOR_SECONDS = 10


class Readers(dict[Named, Reader]):
    """A schema never changes, so each is fetched once."""

    def __init__(self, registry: SchemaRegistry, of_updates: bool = False) -> None:
        super().__init__()
        self._registry, self._of_updates = registry, of_updates
        self._unusable: dict[Named, tuple[float, str]] = {}

    async def fetch(self, named: Named, others: Iterable[Named]) -> None:
        """Raises UnusableSchema, or RegistryUnavailable. `others` are as for the registry's."""
        until, cause = self._unusable.get(named, (0, ""))
        if time.monotonic() > until:
            try:
                schema = await self._registry.fetch(*named, others)
                self[named] = await asyncio.to_thread(self._reader, named[0], schema)
                return
            except UnusableSchema as error:
                if len(self._unusable) > _MOST_KEPT:
                    self._unusable.clear()
                cause = str(error)
                self._unusable[named] = time.monotonic() + _UNKNOWN_FOR_SECONDS, cause
        raise UnusableSchema(cause)

    def _reader(self, schema_id: SchemaId, schema: Schema) -> Reader:
        try:
            if schema.kind == "PROTOBUF":
                return protobuf.reader(schema, self._registry.own_paths, self._of_updates)
            return json_schema.reader(schema) if schema.kind == "JSON" else avro.reader(schema)
        except OSError:  # This machine's fault, such as a full disk, and not the schema's.
            raise
        except Exception as error:
            raise UnusableSchema(f"schema {schema_id} can't be used: {error!r:.400}") from None
