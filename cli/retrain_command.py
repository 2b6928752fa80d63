"""The command that runs the loop once."""

from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from needrate.common.errors import NeedrateError
from needrate.events.decoding.mapping import FieldMapping
from needrate.rollout.measures import Measure

from .arguments import (
    FILE,
    decimal_option,
    duration,
    open_registry,
    read_tables,
    setting,
    table_options,
    topic_options,
    topic_settings,
)
from .field_options import mapping_options
from .model_text import print_lines
from .variables import kafka_settings

if TYPE_CHECKING:
    from needrate.tables.decimal_marks import Mark
    from needrate.trainer.dataset.sources import Tables


@click.command()
@click.argument("name")
@click.argument("tables", metavar="TABLES...", nargs=-1, required=True, type=FILE)
@click.option(
    "--data", metavar="DIR", required=True, type=FILE, help="Where what it collects is kept."
)
@table_options
@setting(
    "--min-ratings",
    type=click.IntRange(min=20),
    default=200,
    help="The fewest new ratings worth training for. With choices, purchases and views count too.",
)
@click.option(
    "--judge",
    type=click.Choice(get_args(Measure)),
    help="The measure that decides the split."
    " [default: satisfaction, or conversion for models with few ratings or none]",
)
@click.option(
    "--keep",
    metavar="N",
    type=click.IntRange(min=1),
    default=5,
    show_default=True,
    help="How many of its own versions stay stored, besides those that two rollbacks need.",
)
@setting(
    "--decide-within",
    default="14d",
    callback=duration,
    help="An undecided rollout is withdrawn after this long.",
)
@decimal_option
@topic_options
@mapping_options
def retrain(
    name: str,
    tables: tuple[Path, ...],
    data: Path,
    product_table: Path | None,
    customer_table: Path | None,
    min_ratings: int,
    judge: Measure | None,
    keep: int,
    decide_within: timedelta,
    decimal: "Mark | None",
    mapping: FieldMapping,
    **topics: Any,
) -> None:
    """Collect what customers did, train on it, and roll the model out if it is better. For cron.

    TABLES are those that the live version was trained on, or a later export of them.
    """
    from needrate.loop.folder import InUse, locked
    from needrate.loop.run import Loop

    def read() -> "Tables":
        document = registry.load(registry.find(None)).document
        roles = document.exports(), bool(document.choices)
        return read_tables(tables, product_table, customer_table, decimal, *roles)

    for path in filter(None, (*tables, product_table, customer_table)):
        if not path.exists():
            raise NeedrateError(f"{path} does not exist; check its name")
    (registry := open_registry(name)).existing_versions()
    registry.actor = f"retrain, run by {registry.actor}"
    servers = registry, kafka_settings(mapping), topic_settings(topics)
    loop = Loop(
        *servers,
        mapping,
        min_ratings,
        judge,
        decide_within,
        lambda line: print_lines([line], err=True),
        keep,
    )
    try:
        with locked(data, name) as folder:
            print_lines([loop.run(folder, read)])
    except InUse:
        print_lines([f"Another retrain is using {data}, so this one leaves it to that"])
