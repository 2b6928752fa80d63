"""The options that describe a team's own events."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Literal

import click

from needrate.common.errors import suggest
from needrate.common.values import canonical
from needrate.events.decoding.mapping import COLUMN, FIELDS, FieldMapping, UpdateMapping
from needrate.events.decoding.mapping_check import MappingCheck

from .arguments import Command, setting
from .model_text import print_lines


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
        is_column = name.startswith(COLUMN) and name != COLUMN
        if option.name == "fields" and name not in FIELDS and not is_column:
            advice = f"{suggest(name, FIELDS)} (a column of the profile is {COLUMN}COLUMN)"
            raise click.BadParameter(f'events have no field "{name}"; {advice}')
        pairs[name].append(value)
    return dict(pairs)


def update_field_option(owner: Literal["customer", "product"]) -> Callable[[Command], Command]:
    def mapping(context: click.Context, option: click.Parameter, given: Sequence[str]) -> Any:
        fields = defaultdict(list)
        for pair in given:
            name, _, path = map(str.strip, pair.partition("="))
            if not path or not re.fullmatch(r"id|attributes(\..+)?", name):
                raise click.BadParameter(
                    f'write it as id=PATH, attributes=PATH or attributes.COLUMN=PATH, not "{pair}"'
                )
            fields[name].append(path)
        return UpdateMapping(dict(fields), owner=owner)

    return setting(
        f"--{owner}-field",
        f"{owner}_mapping",
        metavar="NAME=PATH",
        multiple=True,
        type=_Words(),
        callback=mapping,
        help=f"Where a {owner} update has its id, its attributes, or attributes.COLUMN.",
    )


def print_findings(check: MappingCheck) -> None:
    print_lines(check.findings(), err=True)


def mapping_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --field, --copy, --only and --unwrap, which the command gets as one `mapping`."""

    @wraps(command)
    def with_mapping(fields: Any, copy: Any, only: Any, unwrap: Any, **others: Any) -> None:
        allowed = {path: frozenset(map(canonical, values)) for path, values in only.items()}
        command(mapping=FieldMapping(fields, copy, allowed, unwrap=unwrap), **others)

    several: dict[str, Any] = {"multiple": True, "type": _Words()}
    for option in (
        setting("--unwrap", metavar="NAME", help="Read the object under NAME, if there is one."),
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
            help="Where a field is in your events, such as profile=traits, profile=. if flat,"
            " profile.COLUMN=PATH or customer_id=key:json:id.",
            **several,
        ),
    ):
        option(with_mapping)
    return with_mapping
