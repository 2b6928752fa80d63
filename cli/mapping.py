"""The options that describe a team's own events."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import click

from needrate.models.errors import suggest
from needrate.models.values import canonical
from needrate.scoring.mapping import FIELDS, FieldMapping

from .arguments import setting


class _Words(click.types.StringParamType):
    def split_envvar_value(self, rv: str) -> Sequence[str]:
        try:
            return shlex.split(rv)
        except ValueError:
            raise click.UsageError(f"a quote is not closed in {rv}") from None


def _pairs(context: click.Context, option: click.Parameter, given: Sequence[str]) -> Any:
    pairs = defaultdict(list)
    for pair in given:
        name, equals, value = map(str.strip, pair.partition("="))
        if not name or not equals or (option.name == "fields" and not value):
            raise click.BadParameter(f'write it as {option.metavar}, not "{pair}"')
        if option.name == "fields" and name not in FIELDS:
            raise click.BadParameter(f'events have no field "{name}"; {suggest(name, FIELDS)}')
        pairs[name].append(value)
    return dict(pairs)


def mapping_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --field, --copy and --only, which the command gets as one `mapping`."""

    @wraps(command)
    def with_mapping(fields: Any, copy: Any, only: Any, **others: Any) -> None:
        allowed = {path: frozenset(map(canonical, values)) for path, values in only.items()}
        command(mapping=FieldMapping(fields, copy, allowed), **others)

    several: dict[str, Any] = {"multiple": True, "type": _Words()}
    for option in (
        setting(
            "--only",
            metavar="PATH=VALUE",
            callback=_pairs,
            help="Skip other events.",
            **several,
        ),
        setting("--copy", metavar="PATH", help="Copy this into the output's context.", **several),
        setting(
            "--field",
            "fields",
            metavar="NAME=PATH",
            callback=_pairs,
            help="Where a field is in your events, such as profile=traits, or profile=. if flat.",
            **several,
        ),
    ):
        option(with_mapping)
    return with_mapping
