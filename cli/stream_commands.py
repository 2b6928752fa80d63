"""Commands that use Kafka."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import aclosing, suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click
from platformdirs import user_cache_path

from needrate.common.errors import NeedrateError
from needrate.events.decoding.mapping import FieldMapping
from needrate.events.decoding.mapping_check import FEEDBACK_FIELDS, PROFILE_FIELDS, MappingCheck
from needrate.registry.registry import Registry
from needrate.store.catalogue_follower import with_stored_products
from needrate.store.completeness import Completeness
from needrate.store.customers import CustomerStore
from needrate.store.recaller import DEFAULT_WAIT_SECONDS
from needrate.stream.kafka.kafka_settings import Start, Topics
from needrate.stream.worker.worker_settings import WorkerSettings

from .arguments import (
    FILE,
    Command,
    decimal_option,
    http_host_option,
    open_model,
    open_registry,
    output_format_option,
    parse_share,
    reasons_option,
    setting,
    since_option,
    take_over_option,
    topic_options,
    topic_settings,
    update_topic_options,
    update_topic_settings,
)
from .field_options import mapping_options, print_findings
from .logs import log_format_option
from .model_text import print_lines
from .variables import http_settings, kafka_settings

if TYPE_CHECKING:
    from needrate.tables.decimal_marks import Mark


def _start_option(meaning: str) -> Callable[[Command], Command]:
    choices = click.Choice(get_args(Start))
    return setting("--from", "start", type=choices, default="earliest", help=meaning)


def _explored_share(context: click.Context, option: click.Parameter, given: str) -> float:
    if not 0 <= (share := parse_share(given)) <= 1:
        raise click.BadParameter(f'give 0 to 1, or 0% to 100%, not "{given}"')
    return share


_remember_option = setting(
    "--remember", is_flag=True, help="Take customers and today's catalogue from the store."
)
_explore_option = setting(
    "--explore",
    metavar="SHARE",
    default="0",
    callback=_explored_share,
    help="The share of rankings that put another product first, such as 0.05 or 5%.",
)
_repeats_option = setting(
    "--repeats", is_flag=True, help="Rank products that the customer has rated or bought too."
)


def _worker_settings(mapping: FieldMapping, **options: Any) -> WorkerSettings:
    """Each option is named after a setting of the worker, or after one of its topics."""
    kafka = kafka_settings(mapping)
    topics = topic_settings({name: options.pop(name) for name in Topics.model_fields})
    if "product_topic" in options:
        named = options.pop("customer_topic"), options.pop("product_topic")
        options["update_topics"] = update_topic_settings(*named, topics)
    return WorkerSettings(kafka=kafka, topics=topics, mapping=mapping, **options)


@click.command()
@click.argument("name")
@_remember_option
@_repeats_option
@_explore_option
@output_format_option
@setting(
    "--redis-wait",
    metavar="SECONDS",
    type=click.FloatRange(0.001, 5),
    default=DEFAULT_WAIT_SECONDS,
    help="With --remember, how long /predict waits for Redis before it degrades.",
)
@setting(
    "--exactly-once", is_flag=True, help="Commit outputs and offsets together, in transactions."
)
@take_over_option
@setting("--group", help="The consumer group. [default: needrate.NAME]")
@_start_option("Where a new group starts.")
@reasons_option
@http_host_option
@setting("--http-port", type=click.IntRange(0, 65535), help="Serve /predict, probes and metrics.")
@setting(
    "--workers",
    type=click.IntRange(1, 256),
    default=1,
    help="Processes, which share the port, the group and the model's memory. One for each core.",
)
@setting(
    "--cache-dir",
    type=FILE,
    help="Where the last good model, and /predict's records that Kafka has yet to take, are kept.",
)
@log_format_option
@topic_options
@update_topic_options
@mapping_options
def serve(
    name: str,
    group: str | None,
    http_host: str,
    http_port: int | None,
    workers: int,
    cache_dir: Path | None,
    **options: Any,
) -> None:
    """Score the input topic with NAME's live version, and follow it as it changes.

    The routes that write need NEEDRATE_TOKEN, and so does /predict with --remember.
    /openapi.json describes them all.
    """
    from needrate.registry.cache import Cache
    from needrate.stream.worker.supervisor import supervise
    from needrate.stream.worker.worker import Worker

    settings = _worker_settings(group=group or f"needrate.{name}", **options)
    registry = open_registry(name)
    cache = Cache(cache_dir or user_cache_path("needrate") / "models", registry.address, name)
    http = None if http_port is None else http_settings(http_host, http_port)
    if workers == 1:
        return Worker(registry, cache, settings, http).serve()
    return supervise(
        workers, http, lambda seat: Worker(open_registry(name), cache, settings, http, seat).serve()
    )


@click.command()
@click.argument("name")
@since_option
@click.option("--again", is_flag=True, help="Also those that an earlier replay has scored.")
@_remember_option
@_repeats_option
@_explore_option
@output_format_option
@reasons_option
@topic_options
@mapping_options
def replay(name: str, since: datetime | None, again: bool, **options: Any) -> None:
    """Score the dead letters again with the live version, to the output topic."""
    from needrate.stream.worker.replay import Replayed, replay

    settings = _worker_settings(group="", **options)
    deployed, recall, registry = open_model(f"{name}@live"), None, open_registry(name)
    replayed = Replayed(registry, again)
    if settings.remember:
        deployed, recall = with_stored_products(registry, deployed), CustomerStore(registry).recall
    scored, rejected, findings = asyncio.run(replay(settings, deployed, since, recall, replayed))
    click.echo(f"Dead letters scored: {scored:,}; still rejected: {rejected:,}")
    if replayed.skipped:
        findings.append(
            f"Left out {len(replayed.skipped):,} that an earlier replay scored (--again)"
        )
    print_lines(findings, err=True)


@click.command()
@click.argument("profiles", type=FILE)
@click.option(
    "--feedback", is_flag=True, help="Send ratings, purchases or views instead, to their topic."
)
@click.option("--products", is_flag=True, help="Send updates of products, to their topic.")
@click.option("--customers", is_flag=True, help="Send updates of customers, to their topic.")
@decimal_option
@topic_options
@update_topic_options
@mapping_options
def send(
    profiles: Path,
    feedback: bool,
    products: bool,
    customers: bool,
    decimal: "Mark | None",
    customer_topic: str,
    product_topic: str,
    mapping: FieldMapping,
    **topics: Any,
) -> None:
    """Put profiles on the input topic.

    PROFILES is a table, a file of JSON Lines events, or - for events on standard input. A table of
    ratings has the columns customer_id, rating and, if there are products, product. One of
    other feedback has kind, value or order, and should have event_id. An update has its id in
    product or customer_id.
    """
    from needrate.stream.kafka import clients

    from .event_files import read_events, read_updates

    if feedback + products + customers > 1:
        raise click.UsageError("give only one of --feedback, --products and --customers")
    kafka, chosen = kafka_settings(), topic_settings(topics)
    topic = chosen.feedback_topic if feedback else chosen.input_topic
    topic = product_topic if products else customer_topic if customers else topic
    if not feedback and (id_field := _id_field_of(topic, customer_topic, product_topic)):
        updates = read_updates(profiles, decimal, mapping, id_field)
        sent = asyncio.run(clients.send_keyed(kafka, topic, updates))
        click.echo(f'Sent {sent:,} updates to "{topic}"', err=True)
        return
    events, mapping = read_events(profiles, decimal, mapping, ratings=feedback)
    check = MappingCheck(mapping, FEEDBACK_FIELDS if feedback else PROFILE_FIELDS)

    def batches() -> Iterator[list[bytes]]:
        for batch in events:
            check.see(contents := [event.content for event in batch])
            yield contents

    sent = asyncio.run(clients.send(kafka, topic, batches(), mapping))
    click.echo(f'Sent {sent:,} events to "{topic}"', err=True)
    print_findings(check)
    sys.exit(int(check.skips_every_event))


def _id_field_of(topic: str, customer_topic: str, product_topic: str) -> str | None:
    """If the topic takes updates, by these options or by what any monitor reads."""
    fields = {customer_topic: "customer_id", product_topic: "product"}
    if topic not in fields and (url := os.environ.get("NEEDRATE_REDIS", "").strip()):
        with suppress(NeedrateError):  # Sending needs no Redis.
            for name in (registry := Registry(url, "needrate")).names():
                read = Completeness(registry.sibling(name)).read().topics
                fields |= {read.get("customers", ""): "customer_id"}
                fields |= {read.get("products", ""): "product"}
    return fields.get(topic)


@click.command()
@_start_option("Whether to print what is already there.")
@setting("--count", type=click.IntRange(min=1), metavar="N", help="Stop after this many.")
@topic_options
def tail(start: Start, count: int | None, **topics: Any) -> None:
    """Print predictions, one a line, until Ctrl-C."""
    from needrate.stream.kafka import clients

    async def print_arrivals(remaining: int | None) -> None:
        async with aclosing(clients.tail(kafka, topic, start)) as arrivals:
            async for values in arrivals:
                click.echo(b"".join(value + b"\n" for value in values[:remaining]), nl=False)
                if remaining is not None and (remaining := remaining - len(values)) <= 0:
                    return

    kafka, topic = kafka_settings(), topic_settings(topics).output_topic
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        asyncio.run(print_arrivals(count))
