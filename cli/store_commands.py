"""Commands that fill the store of customers and products, and look into it."""

import asyncio
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from needrate.events.ids import customer_text
from needrate.events.types import to_json
from needrate.registry.registry import Registry
from needrate.store.completeness import Completeness, Part, Parts, StoreLost, Witness, highest
from needrate.store.customers import CustomerStore
from needrate.store.visitors import DEFAULT_MOST_VISITORS
from needrate.stream.health.eviction import refuse_eviction
from needrate.stream.ingest.ledger import Ledger, forget_in_kafka, restore
from needrate.stream.kafka.kafka_settings import CUSTOMER_TOPIC, FEEDBACK_TOPIC, Kafka
from needrate.stream.kafka.producer import now_ms
from needrate.stream.monitor.customer_data import Action, CustomerData, Entry, customer_data
from needrate.tables.table import Table

from .arguments import (
    FILE,
    decimal_option,
    expiry_option,
    open_model,
    open_registry,
    parse_time,
    read_exports,
    setting,
    table_options,
)
from .model_text import aligned, print_lines
from .variables import kafka_settings

if TYPE_CHECKING:
    from needrate.tables.decimal_marks import Mark

most_visitors_option = setting(
    "--max-visitors",
    "most_visitors",
    type=click.IntRange(min=1),
    default=DEFAULT_MOST_VISITORS,
    help="The most ids to keep that were seen on one visit only, and bought nothing.",
)


@click.command()
@click.argument("name")
@click.argument("ratings", nargs=-1, type=FILE)
@table_options
@click.option(
    "--customer", metavar="COL", help="The customers' id column. [default: as in training]"
)
@click.option(
    "--as-of",
    metavar="TIME",
    callback=parse_time,
    help="When the tables were exported. Only with this do they replace older updates.",
)
@click.option("--partial", is_flag=True, help="Products that the table lacks stay on sale.")
@click.option(
    "--force",
    is_flag=True,
    help="Load a table that takes most products off sale, or whose ratings seem on another scale.",
)
@click.option(
    "--accept-loss",
    is_flag=True,
    help="After Redis has lost the store, go on without the tables that are not loaded again.",
)
@expiry_option
@most_visitors_option
@decimal_option
def load(
    name: str,
    ratings: tuple[Path, ...],
    product_table: Path | None,
    customer_table: Path | None,
    customer: str | None,
    as_of: datetime | None,
    partial: bool,
    force: bool,
    accept_loss: bool,
    expiry: timedelta,
    most_visitors: int,
    decimal: "Mark | None",
) -> None:
    """Fill NAME's store from a shop's tables, for `serve --remember`. Any of the three will do.

    RATINGS are tables of ratings, orders or views, with the columns that training had.
    """
    from needrate.store.loader import Export, Loader

    if not (ratings or product_table or customer_table or accept_loss):
        raise click.UsageError("give RATINGS, --customer-table or --product-table")
    if as_of and as_of.timestamp() * 1000 > now_ms():
        raise click.UsageError("--as-of is in the future, so no update could change what it loads")
    registry, document = open_registry(name), open_model(f"{name}@live").model.document
    customer = customer or document.customer_column or "customer_id"
    refuse_eviction(registry, has_store=True)
    completeness = Completeness(registry)
    # Where a monitor keeps the ledger, loading needs no Kafka.
    kafka = kafka_settings() if _has_kafka() and not completeness.read().topics else None
    had = asyncio.run(restore(kafka, registry)).had if kafka else {}
    state = completeness.note(had=had) if had else completeness.read()

    exports = document.exports()
    exports = replace(exports, roles={**exports.roles, "customer": customer})
    logs, products, customers = read_exports(
        ratings, product_table, customer_table, decimal, exports
    )

    def export(table: Table, part: Part) -> Export:
        time_ms = int(1000 * as_of.timestamp()) if as_of else state.lost_date(part)
        return Export(table, time_ms or now_ms(), is_dated=bool(time_ms))

    def say(line: str) -> None:
        print_lines([line], err=True)

    loader = Loader(registry, document, customer, say, expiry, force, most_visitors)
    if products:
        loader.add_products(export(products, "products"), partial)
    if customers:
        loader.add_customers(export(customers, "customers"))
    for log in logs:
        loader.add_ratings(export(log, "ratings"))
    loader.write()
    if accept_loss:
        completeness.accept_loss()
        say("The store now counts as whole")
    state = completeness.read()
    if kafka:
        asyncio.run(_note_in_ledger(Ledger(kafka, name), highest(state.had, state.has)))
    try:
        Witness(name).check(state)
    except StoreLost as still:
        say(f"Workers still wait: {still}")


async def _note_in_ledger(ledger: Ledger, had: Parts) -> None:
    await ledger.prepare()
    await ledger.write({}, had)


def _has_kafka() -> bool:
    return bool(os.environ.get(Kafka.PREFIX, "").strip())


@click.group()
def customer() -> None:
    """Show or remove what Redis holds about a customer."""


@customer.command()
@click.argument("name")
@click.argument("customer_id", metavar="ID")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def show(name: str, customer_id: str, as_json: bool) -> None:
    """Print all that is held about a customer."""
    (registry := open_registry(name)).existing_versions()
    held = customer_data(registry, _stored_id(registry, customer_id))
    if as_json:
        click.echo(held.model_dump_json(indent=2))
    else:
        print_lines(_lines(held))


@customer.command()
@click.argument("name")
@click.argument("customer_id", metavar="ID")
@setting("--customer-topic", help="[default: the one that the monitor reads]")
@setting("--feedback-topic", help="[default: the one that the monitor reads]")
def forget(
    name: str, customer_id: str, customer_topic: str | None, feedback_topic: str | None
) -> None:
    """Remove a customer and their cookies from the store and the monitor, and leave tombstones."""
    (registry := open_registry(name)).existing_versions()
    customer_id = _stored_id(registry, customer_id)
    was_empty = customer_data(registry, customer_id).is_empty
    store = CustomerStore(registry)
    ids = store.links.ids_of(customer_id)
    store.forget(customer_id, now_ms())
    done = "Nothing was held about" if was_empty else "Forgot"
    print_lines([f'{done} "{customer_id}" in Redis.'])
    if others := [f'"{other}"' for other in ids if other != customer_id]:
        print_lines([f"That covers the ids that they logged in with: {', '.join(others)}."])
    if not _has_kafka():
        risk = "so a replay after a wipe of Redis would bring them back"
        click.echo(f"needrate: {Kafka.PREFIX} is not set, {risk}; set it, and try again", err=True)
        sys.exit(1)
    read = Completeness(registry).read().topics
    topics = (
        customer_topic or read.get("customers", CUSTOMER_TOPIC),
        feedback_topic or read.get("ratings", FEEDBACK_TOPIC),
    )
    asyncio.run(forget_in_kafka(kafka_settings(), registry, ids, *topics))
    print_lines(["Kafka has their tombstone. Their events up to now will not be stored again."])


def _stored_id(registry: Registry, given: str) -> str:
    """701.0 is 701, unless something is stored under exactly that."""
    meant = customer_text(given) or given
    return meant if meant == given or customer_data(registry, given).is_empty else given


def _lines(held: CustomerData) -> Iterator[str]:
    if held.is_empty:
        yield f'Nothing is held about "{held.customer_id}". Ids are exact, letter case too.'
    else:
        expiry = f", kept until {held.expires:%F} if they stay silent" if held.expires else ""
        yield f'Customer "{held.customer_id}"{expiry}. Times are UTC.'
    if held.cookies:
        yield "They have logged in with " + ", ".join(f'"{name}"' for name in held.cookies) + "."
    if held.forgotten:
        yield f"They were forgotten at {held.forgotten:%F %T} UTC."
    parts = {name.capitalize(): entries for name, entries in held.stored.items()}
    for scope, counted in held.monitor.items():
        title = f"The monitor's {scope} record"
        for arm, served in counted.served.items():
            parts[f"{title}: predictions, as {arm}"] = served
        parts[f"{title}: ratings"] = counted.ratings
        parts[f"{title}: purchases"] = counted.purchases
    for title, entries in parts.items():
        if entries:
            yield from ("", f"{title} ({len(entries):,})")
            for line in aligned(list(map(_row, entries)), left=3):
                yield f"  {line}"


def _row(entry: Entry) -> tuple[str, ...]:
    value = entry.value if isinstance(entry.value, str | None) else to_json(entry.value).decode()
    order = entry.order if isinstance(entry, Action) else None
    return f"{entry.time:%F %T}", entry.name, value or (f"order {order}" if order else "")
