"""Asks a Confluent-compatible Schema Registry for schemas, and registers ours."""

import re
from base64 import b64encode
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any
from urllib.parse import quote
from uuid import UUID

import aiohttp
import msgspec
from pydantic import AfterValidator, Field

from needrate.common.errors import NeedrateError
from needrate.common.security import Secured, web_address

_TIMEOUT_SECONDS = 5
_DEEPEST_REFERENCE = 30
_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
_IDS = range(1, 1 << 31)
_MOST_OTHERS = 20
_CONTEXT = re.compile(r":\.[^:]*:")

SchemaId = int | UUID
OwnPaths = dict[str, set[str]]
"""For each of needrate's own fields, where a record may have it."""


class RegistryUnavailable(NeedrateError):
    """It is away, or its address or login is wrong. That says nothing about a record."""


class Forbidden(RegistryUnavailable):
    """A right is missing. Confluent Cloud says this also of an id that it does not have."""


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
    whole_rows: bool = False
    """Whether each Protobuf update sets all of its fields, so that a missing one is zero."""
    own_paths: OwnPaths = Field(default_factory=dict)

    async def fetch(
        self, schema_id: SchemaId, subject: str, others: Iterable[tuple[SchemaId, str]] = ()
    ) -> Schema:
        """`others` are ids, each with its subject, that this user should be able to read too."""
        if isinstance(schema_id, int) and schema_id not in _IDS:  # Asking would give no plain 404.
            raise UnusableSchema(f"no schema can have the id {schema_id}")
        name = f"schema {schema_id}"
        try:
            found = await self._look_up(schema_id, subject)
        except Forbidden:
            await self._require_access(subject, others)
            try:  # The right may have been granted just now.
                found = await self._look_up(schema_id, subject)
            except Forbidden:
                raise UnusableSchema(
                    f"{self._where} has no {name}, or none that this user may read"
                ) from None
        return await self._resolved(found, name, "", 0)

    async def register(self, subject: str, text: str) -> int:
        """It is looked up first, which needs no right to write."""
        path, body = f"subjects/{_quoted(subject)}", {"schema": text}
        found = await self._ask(path, body) or await self._ask(f"{path}/versions", body)
        if not found or "id" not in found:
            raise RegistryUnavailable(f'{self._where} does not register "{subject}"; check it')
        return int(found["id"])

    async def _look_up(self, schema_id: SchemaId, subject: str) -> dict[str, Any] | None:
        """An id is unique only in one context, which the subject picks."""
        if isinstance(schema_id, UUID):
            return await self._ask(f"schemas/guids/{schema_id}")
        with suppress(Forbidden):
            if found := await self._ask(f"schemas/ids/{schema_id}?subject={_quoted(subject)}"):
                return found
        # A producer may name its subjects after its records, and not after the topic.
        return await self._ask(f"schemas/ids/{schema_id}")

    async def _require_access(self, subject: str, others: Iterable[tuple[SchemaId, str]]) -> None:
        """Raises Forbidden unless this user can read the subject, or one of the other ids."""
        for other in islice(others, _MOST_OTHERS):
            with suppress(Forbidden):
                if await self._look_up(*other):
                    return
        try:
            await self._ask(f"subjects/{_quoted(subject)}/versions/latest")
        except Forbidden:
            raise Forbidden(
                f"{self._where} answered 403; check {self.PREFIX}_USERNAME and _PASSWORD, and grant"
                f' this user the right to read the subject "{subject}"'
            ) from None

    async def _resolved(
        self, found: dict[str, Any] | None, name: str, context: str, depth: int
    ) -> Schema:
        if depth > _DEEPEST_REFERENCE:
            raise UnusableSchema(f"{name} refers to itself")
        if found is None:
            raise UnusableSchema(f"{self._where} has no {name}")
        if "schema" not in found:
            raise RegistryUnavailable(f"{self._where} gave no schema; check {self.PREFIX}")
        if qualified := _CONTEXT.match(found.get("subject") or ""):
            context = qualified[0]
        references = {}
        for reference in found.get("references") or ():
            subject, version = reference["subject"], reference["version"]
            subject = subject if _CONTEXT.match(subject) else context + subject
            references[reference["name"]] = await self._resolved(
                await self._ask(f"subjects/{_quoted(subject)}/versions/{version}?deleted=true"),
                f'version {version} of "{subject}"',
                context,
                depth + 1,
            )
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
        failure = Forbidden if reply.status == 403 else RegistryUnavailable
        raise failure(f"{self._where} answered {reply.status}; {advice}")


def _quoted(subject: str) -> str:
    return quote(subject, safe="")
