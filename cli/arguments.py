"""Arguments and options that several commands share."""

import math
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from pydantic import ValidationError

from needrate.common.errors import NeedrateError, first_problem
from needrate.models import Model
from needrate.recommend.query import DEFAULT_REASONS
from needrate.scoring.batch import Deployed
from needrate.store.customers import DEFAULT_EXPIRY
from needrate.stream.kafka.kafka_settings import (
    CUSTOMER_TOPIC,
    FEEDBACK_TOPIC,
    INPUT_TOPIC,
    OUTPUT_TOPIC,
    PRODUCT_TOPIC,
    Topics,
    UpdateTopics,
)
from needrate.tables.shops.exports import Exports
from needrate.tables.table import Table

from .variables import variable

if TYPE_CHECKING:
    from needrate.registry.registry import Registry
    from needrate.tables.decimal_marks import Mark
    from needrate.trainer.dataset.sources import Tables

Command = TypeVar("Command", bound=Callable[..., Any])

FILE = click.Path(path_type=Path)


def setting(flag: str, *names: str, **details: Any) -> Callable[[Command], Command]:
    """An option that a variable can set too: NEEDRATE_INPUT_TOPIC for --input-topic."""
    variable = "NEEDRATE_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(
        flag, *names, envvar=variable, show_envvar=True, show_default=True, **details
    )


def topic_options(command: Command) -> Command:
    for option in (
        setting(
            "--dead-letter-topic", help="Where rejected events go. [default: INPUT.dead-letter]"
        ),
        setting("--feedback-topic", default=FEEDBACK_TOPIC, help="Where ratings arrive."),
        setting("--output-topic", default=OUTPUT_TOPIC, help="Where predictions go."),
        setting("--input-topic", default=INPUT_TOPIC, help="Where profile events arrive."),
    ):
        command = option(command)
    return command


def update_topic_options(command: Command) -> Command:
    for option in (
        setting("--product-topic", default=PRODUCT_TOPIC, help="Where product updates arrive."),
        setting("--customer-topic", default=CUSTOMER_TOPIC, help="Where customer updates arrive."),
    ):
        command = option(command)
    return command


def table_options(command: Command) -> Command:
    for role in ("customer", "product"):
        meaning = f"A table with one row for each {role}, joined on the --{role} column."
        command = click.option(f"--{role}-table", metavar="FILE", type=FILE, help=meaning)(command)
    return command


def _reasons(context: click.Context, option: click.Parameter, given: str) -> int | None:
    if not re.fullmatch("all|none|[0-9]{1,9}", given):
        raise click.BadParameter(f'give a number, "none" or "all", not "{given}"')
    return None if given == "all" else 0 if given == "none" else int(given)


def parse_share(given: str) -> float:
    """NaN if it is no number."""
    try:
        return float(given.removesuffix("%")) / (100 if given.endswith("%") else 1)
    except ValueError:
        return math.nan


def parse_duration(given: str) -> timedelta | None:
    units = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}
    match = re.fullmatch("([0-9]{1,5})([smhd])", given)
    return timedelta(**{units[match[2]]: int(match[1])}) if match else None


def duration(context: click.Context, option: click.Parameter, given: str) -> timedelta:
    if not (length := parse_duration(given)):
        raise click.BadParameter(f'write it as 90m, 36h or 30d, not "{given}"')
    return length


def parse_time(
    context: click.Context, option: click.Parameter, given: str | None
) -> datetime | None:
    if given is None:
        return None
    if (age := parse_duration(given)) is not None:
        return datetime.now(UTC) - age
    try:
        time = datetime.fromisoformat(given)
    except ValueError:
        raise click.BadParameter("write it as 2031-03-01, 2031-03-01T09:30Z or 7d") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


reasons_option = setting(
    "--reasons",
    default=str(DEFAULT_REASONS),
    callback=_reasons,
    metavar="N|none|all",
    help="How many reasons each prediction gives.",
)
since_option = click.option(
    "--since",
    metavar="TIME",
    callback=parse_time,
    help="Only from this time on: 2031-03-01, 2031-03-01T09:30+01:00, or an age such as 36h or 7d.",
)
expiry_option = setting(
    "--expire-after",
    "expiry",
    default=f"{DEFAULT_EXPIRY.days}d",
    callback=duration,
    help="How long a stored customer is kept after their last visit, rating or update.",
)
output_format_option = setting(
    "--output-format",
    type=click.Choice(["json", "avro"]),
    default="json",
    help="The format of predictions in Kafka.",
)
take_over_option = click.option(
    "--take-over", is_flag=True, help="Take the topics of another model name, which has stopped."
)
http_host_option = setting("--http-host", default="127.0.0.1", help="The address to listen on.")
decimal_option = click.option(
    "--decimal",
    type=click.Choice(["point", "comma"]),
    help="The table's decimal mark, if its numbers leave that open.",
)


def check_output(output: Path, inputs: tuple[Path | None, ...] = ()) -> None:
    if output.is_dir() or not output.parent.is_dir():
        raise NeedrateError(f"can't write {output}; name a file in a folder that exists")
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise NeedrateError(f"{output} is one of the inputs; write to another name")


def open_registry(name: str) -> "Registry":
    from needrate.registry.registry import Registry

    return Registry(variable("NEEDRATE_REDIS", "redis://host:6379/0"), name)


def topic_settings(given: dict[str, Any]) -> Topics:
    try:
        return Topics(**given)
    except ValidationError as error:
        raise NeedrateError(first_problem(error)[1]) from None


def update_topic_settings(customers: str, products: str, others: Topics) -> UpdateTopics:
    try:
        topics = UpdateTopics(customer_topic=customers, product_topic=products)
    except ValidationError as error:
        raise NeedrateError(first_problem(error)[1]) from None
    for topic in customers, products:
        if [customers, products, others.feedback_topic, others.output_topic].count(topic) > 1:
            raise NeedrateError(f'"{topic}" would be two topics at once; give each its own name')
    return topics


def read_exports(
    logs: Sequence[Path],
    product_table: Path | None,
    customer_table: Path | None,
    decimal: "Mark | None",
    exports: Exports,
) -> tuple[list[Table], Table | None, Table | None]:
    from needrate.tables.reader import read_table

    products, customers = (
        read_table(path, decimal, exports.ids) if path else None
        for path in (product_table, customer_table)
    )
    tables = [read_table(path, decimal, exports.ids) for path in logs]
    return replace(exports, decimal=decimal).read(tables, products, customers)


def read_tables(
    logs: Sequence[Path],
    product_table: Path | None,
    customer_table: Path | None,
    decimal: "Mark | None",
    exports: Exports,
    is_log: bool,
) -> "Tables":
    from needrate.trainer.dataset.sources import Tables, stacked

    tables, products, customers = read_exports(
        logs, product_table, customer_table, decimal, exports
    )
    of_log = exports.ids if is_log and len(exports.ids) > 1 else ()
    return Tables(stacked(tables, exports.roles.get("rating"), of_log), products, customers)


def open_model(reference: str) -> Deployed:
    """A file if there is one by that name; else NAME@VERSION or NAME@live."""
    path = Path(reference)
    name, at, version = reference.rpartition("@")
    if not at or os.path.exists(reference) or "/" in reference or "." in version:  # noqa: PTH110
        return Deployed(path.stem, None, Model.load(path))
    if not re.fullmatch("live|[0-9]{1,9}", version):
        raise NeedrateError(f'"{reference}" names no version; write {name}@live or {name}@3')
    registry = open_registry(name)
    pointer = registry.find(None if version == "live" else int(version))
    model, placements = registry.load(pointer), registry.placements.live()
    return Deployed(name, pointer.version, model, placements=placements)
