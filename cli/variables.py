"""Settings that only variables give: the servers, and their credentials."""

import logging
import os
from difflib import get_close_matches
from importlib import import_module
from typing import TypeVar

import click
from pydantic import SecretStr, ValidationError

from needrate.common.errors import NeedrateError, first_problem
from needrate.common.security import Secured
from needrate.events.decoding.mapping import AMBIGUOUS, FIELDS, FieldMapping
from needrate.stream.http.server import Http
from needrate.stream.kafka.kafka_settings import Kafka
from needrate.stream.schemas.client import SchemaRegistry

log = logging.getLogger(__name__)

Settings = TypeVar("Settings", bound=Secured)

_PREFIX = "NEEDRATE_"
# Other commands' variables, and those that Kubernetes makes from a service's name, are less alike.
_LIKENESS = 0.85


def variable(name: str, example: str) -> str:
    _warn_of_misspellings()
    if value := os.environ.get(name, "").strip():
        return value
    raise NeedrateError(
        f"{name} is not set; set it to something like {example}, or run `needrate sandbox` for"
        " local servers. For a shop that `needrate up` runs, first run: . DIR/env"
    )


def kafka_settings(*mappings: FieldMapping) -> Kafka:
    """`mappings` are those that records will be read by."""
    schemas = None
    if url := os.environ.get(SchemaRegistry.PREFIX, "").strip():
        import_module("needrate.stream.kafka.transcoding")  # A missing extra must show now.
        paths = {path for mapping in mappings for path in mapping.key_paths}
        schemas = _from_variables(
            SchemaRegistry,
            url=url,
            reads_keys=paths.isdisjoint({"key:long", "key:int"}),
            own_paths={
                name: {
                    path
                    for mapping in mappings
                    if name not in AMBIGUOUS or mapping.claims(name)
                    for path in mapping.whole_paths(name)
                }
                for name in FIELDS
            },
        )
    return _from_variables(Kafka, servers=variable(Kafka.PREFIX, "host:9092"), schemas=schemas)


def _from_variables(kind: type[Settings], **known: object) -> Settings:
    """Credentials have variables and no options, which any user could read in `ps`."""
    names = {field: name for field, name in kind.variables().items() if field not in known}
    given = {field: os.environ[name] for field, name in names.items() if os.environ.get(name)}
    try:
        return kind.model_validate(given | known)
    except ValidationError as error:
        field, problem = first_problem(error)
        place = f"{names.get(field, kind.PREFIX)}: " if field else ""
        raise NeedrateError(place + problem) from None


def http_settings(host: str, port: int) -> Http:
    token = os.environ.get("NEEDRATE_TOKEN", "").strip()
    return Http(host=host, port=port, token=SecretStr(token) if token else None)


def _warn_of_misspellings() -> None:
    """Once in a command. A misspelt variable would otherwise be ignored in silence."""
    context = click.get_current_context(silent=True)
    if not context or context.meta.get(__name__):
        return
    context.meta[__name__] = True
    known = {str(option.envvar) for option in context.command.params if option.envvar}
    known |= {"NEEDRATE_REDIS", "NEEDRATE_TOKEN"}
    for kind in Kafka, SchemaRegistry:
        known |= {kind.PREFIX, *kind.variables().values()}
    ends = [name.removeprefix(_PREFIX) for name in known]
    for name in sorted(os.environ.keys() - known):
        if name.upper().startswith(_PREFIX):
            for meant in get_close_matches(name.upper().removeprefix(_PREFIX), ends, 1, _LIKENESS):
                log.warning("%s is ignored; did you mean %s%s?", name, _PREFIX, meant)
