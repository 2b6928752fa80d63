"""The options that name a shop's tables, and reading them."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .arguments import FILE, Command

if TYPE_CHECKING:
    from needrate.tables.decimal_marks import Mark
    from needrate.trainer.dataset.sources import Tables


def table_options(command: Command) -> Command:
    for role in ("customer", "product"):
        meaning = f"A table with one row for each {role}, joined on the --{role} column."
        command = click.option(f"--{role}-table", metavar="FILE", type=FILE, help=meaning)(command)
    return command


def read_tables(
    ratings: Sequence[Path],
    product_table: Path | None,
    customer_table: Path | None,
    decimal: "Mark | None",
    rating: str,
    ids: Sequence[str | None],
) -> "Tables":
    from needrate.tables.reader import read_table
    from needrate.trainer.dataset.joining import stacked
    from needrate.trainer.dataset.sources import Tables

    named = list(filter(None, ids))
    return Tables(
        stacked([read_table(path, decimal, named) for path in ratings], rating),
        read_table(product_table, decimal, named) if product_table else None,
        read_table(customer_table, decimal, named) if customer_table else None,
    )
