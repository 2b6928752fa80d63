"""Asks a Confluent-compatible Schema Registry for schemas, and registers ours."""

from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import quote
from uuid import UUID

import aiohttp
import msgspec
from pydantic import AfterValidator, Field

from needrate.models import NeedrateError
from needrate.stream.security import Secured, web_address

_TIMEOUT_SECONDS = 5
_DEEPEST_REFERENCE = 30
_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
_IDS = range(1, 1 << 31)

OwnPaths = dict[str, set[str]]
"""For each of needrate's own fields, where a record may have it."""


class RegistryUnavailable(NeedrateError):
    """It is away, or its address or login is wrong. That says nothing about a record."""


class UnusableSchema(ValueError):
    pass


@dataclass(frozen=True)
class Schema:
    kind: str
    text: str
    references: dict[str, "Schema"]
    """By the name under which `text` uses each."""


class SchemaRegistry(Secured, frozen=True):
    PREFIX = "NEEDRATE_SCHEMA_REGISTRY"

    url: Annotated[str, AfterValidator(web_address)]
    reads_keys: bool = True
    """False where keys are Java's numbers, which start with a zero byte as a schema's id does."""
    own_paths: OwnPaths = Field(default_factory=dict)

    async def fetch(self, schema_id: int | UUID) -> Schema:
        if isinstance(schema_id, int) and schema_id not in _IDS:  # Asking would give no plain 404.
            raise UnusableSchema(f"no schema can have the id {schema_id}")
        kind = "guids" if isinstance(schema_id, UUID) else "ids"
        return await self._resolved(f"schemas/{kind}/{schema_id}", f"schema {schema_id}", 0)

    async def register(self, subject: str, text: str) -> int:
        """It is looked up first, which needs no right to write."""
        path, body = f"subjects/{quote(subject, safe='')}", {"schema": text}
        found = await self._ask(path, body) or await self._ask(f"{path}/versions", body)
        if not found or "id" not in found:
            raise RegistryUnavailable(f'{self._where} does not register "{subject}"; check it')
        return int(found["id"])

    async def _resolved(self, path: str, name: str, depth: int) -> Schema:
        if depth > _DEEPEST_REFERENCE:
            raise UnusableSchema(f"{name} refers to itself")
        if (found := await self._ask(path)) is None:
            raise UnusableSchema(f"{self._where} has no {name}")
        if "schema" not in found:
            raise RegistryUnavailable(f"{self._where} gave no schema; check {self.PREFIX}")
        references = {
            one["name"]: await self._resolved(
                f"subjects/{quote(one['subject'], safe='')}/versions/{one['version']}?deleted=true",
                f'version {one["version"]} of "{one["subject"]}"',
                depth + 1,
            )
            for one in found.get("references") or ()
        }
        return Schema(found.get("schemaType") or "AVRO", found["schema"], references)

    @property
    def _where(self) -> str:
        return f"the Schema Registry at {self.url}"

    async def _ask(self, path: str, body: object = None) -> dict[str, Any] | None:
        """None only if the registry itself says so. A proxy's 404 is a wrong address."""
        headers = {"Accept": f"{_MEDIA_TYPE}, application/json", "Content-Type": _MEDIA_TYPE}
        if self.username and self.password:
            login = f"{self.username}:{self.password.get_secret_value()}"
            headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        try:
            async with aiohttp.request(
                "POST" if body else "GET",
                f"{self.url.rstrip('/')}/{path}",
                data=msgspec.json.encode(body) if body else None,
                headers=headers,
                ssl=self.tls_context,
                timeout=aiohttp.ClientTimeout(_TIMEOUT_SECONDS),
            ) as reply:
                content = await reply.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            is_tls = isinstance(error, aiohttp.ClientSSLError)
            raise RegistryUnavailable(
                f"can't reach {self._where} ({type(error).__name__}); check {self.PREFIX}"
                + "_CA_FILE" * is_tls
            ) from None
        found: dict[str, Any] = {}
        with suppress(ValueError):
            found = msgspec.json.decode(content, type=dict)
        if reply.status == 200:
            return found
        if reply.status == 404 and found.get("error_code") in (40401, 40402, 40403):
            return None
        advice = {
            401: f"check {self.PREFIX}_USERNAME and _PASSWORD",
            403: "grant this user the right to read schemas, and to write the output's",
            409: f"{path.removesuffix('/versions')} has another schema; use another --output-topic",
        }.get(reply.status, f"check it, and the path in {self.PREFIX}")
        raise RegistryUnavailable(f"{self._where} answered {reply.status}; {advice}")
