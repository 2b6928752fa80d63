"""Commands that start servers on this machine."""

import csv
import signal
import sys
from contextlib import suppress
from pathlib import Path

import click

from needrate.common.errors import NeedrateError, install_hint

from .arguments import FILE, setting


@click.command()
def sandbox() -> None:
    """Run Kafka and Redis on loopback until Ctrl-C. Prints their addresses, and a new token."""
    from needrate.sandbox.servers import sandbox

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    click.echo("Starting Apache Kafka and Redis on loopback", err=True)
    with suppress(KeyboardInterrupt), sandbox() as servers:
        for name, value in servers.variables().items():
            click.echo(f"export {name}={value}")
        click.echo("Paste those into another terminal. Ctrl-C stops and deletes both.", err=True)
        signal.pause()


@click.command()
@setting(
    "--seconds",
    type=click.FloatRange(min=0),
    default=6,
    help="How long to stream visits, and so to keep the dashboard up.",
)
def demo(seconds: float) -> None:
    """Run a synthetic shop on local servers: a visitor's list, its changes, and a rollout."""
    try:
        from needrate.sandbox.demo import run_demo
    except ModuleNotFoundError as error:
        raise NeedrateError(install_hint(error, "all") or error.msg) from None

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    run_demo(seconds, click.echo)


@click.command()
@click.option("--rows", type=click.IntRange(1, 10**6), default=3000, show_default=True)
@click.option(
    "--seed", type=click.IntRange(min=0), default=0, help="Another gives other customers."
)
@click.option("--orders", is_flag=True, help="Instead, print a coffee shop's orders.")
@click.option(
    "--shop",
    metavar="FOLDER",
    type=FILE,
    help="Instead, write a bookshop's ratings.csv, products.csv and customers.csv here.",
)
def sample(rows: int, seed: int, orders: bool, shop: Path | None) -> None:
    """Print a table of synthetic laptop ratings, as CSV, to try the other commands on."""
    from needrate.sandbox import coffee_shop, laptops

    if orders and shop:
        raise click.UsageError("--orders and --shop are different shops; give one of them")
    if shop:
        _write_shop(shop, rows, seed)
        return
    if orders:
        columns = coffee_shop.orders(rows, seed).columns
    else:
        customers = [f"c{seed}-{number}" for number in range(rows)]
        columns = {"Customer": customers} | laptops.ratings(rows, seed).columns
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerows([columns, *zip(*columns.values(), strict=True)])


def _write_shop(folder: Path, rows: int, seed: int) -> None:
    from needrate.sandbox import bookshop
    from needrate.tables.writer import write_table

    paths = {folder / f"{name}.csv": table for name, table in bookshop.tables(rows, seed).items()}
    for path in filter(Path.exists, paths):
        raise NeedrateError(f"{path} exists already; name another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise NeedrateError(f"can't make the folder {folder}: {error.strerror}") from None
    for path, table in paths.items():
        write_table(path, list(table.columns), table.to_dicts())
        click.echo(f"Wrote {len(table):,} {table.source} to {path}", err=True)
