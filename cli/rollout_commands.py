"""Commands that try a version on some customers, and count what they then do."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from needrate.common.errors import NeedrateError
from needrate.common.files import owner_only, remove_drafts
from needrate.events.decoding.mapping import FieldMapping, UpdateMapping
from needrate.recommend.query import Baseline
from needrate.rollout.assignment import BUCKETS
from needrate.rollout.measures import Measure

from .arguments import (
    FILE,
    check_output,
    duration,
    expiry_option,
    http_host_option,
    open_model,
    open_registry,
    parse_share,
    setting,
    since_option,
    take_over_option,
    topic_options,
    topic_settings,
    update_topic_options,
    update_topic_settings,
)
from .field_options import mapping_options, print_findings, update_field_option
from .logs import log_format_option
from .model_text import print_lines
from .store_commands import most_visitors_option
from .variables import http_settings, kafka_settings

if TYPE_CHECKING:
    from needrate.registry.documents import Rollout
    from needrate.registry.rollouts import Rollouts

_DEFAULT_SHARE = 0.05


def _share(context: click.Context, option: click.Parameter, given: str | None) -> float | None:
    if given is None:
        return None
    buckets = parse_share(given) * BUCKETS
    if not 1 <= round(buckets, 6) <= BUCKETS / 2:
        raise click.BadParameter(
            f'give 0.0001 to 0.5, or 0.01% to 50%, not "{given}". Control gets as many customers'
            " as the candidate; `needrate rollout promote` gives it all of them"
        )
    return round(buckets) / BUCKETS


def _rollouts(name: str) -> "Rollouts":
    from needrate.registry.rollouts import Rollouts

    return Rollouts(open_registry(name))


def _announce(name: str, change: Callable[["Rollouts"], "Rollout"]) -> None:
    from .status_text import headline

    changed = change(_rollouts(name))
    print_lines([headline(name, changed.candidate.version, changed)])
    _warn_if_unmonitored(name)


def _warn_if_unmonitored(name: str) -> None:
    from needrate.stream.health.heartbeats import running

    from .status_text import UNMONITORED

    with suppress(NeedrateError):  # The change is made, so the command must not fail now.
        if not any(process.role == "monitor" for process in running(open_registry(name))):
            click.echo(UNMONITORED.format(name), err=True)


def _refuse_if_failing(name: str) -> None:
    from needrate.stream.monitor.standings import rollouts

    for latest in rollouts(open_registry(name), most=1):
        if latest.state == "running" and latest.verdict == "failing":
            raise NeedrateError(
                f"{name}@{latest.versions['candidate']} gets no more customers."
                f" {latest.explanation} End the rollout with `needrate rollout abort {name}`"
            )
        if latest.state == "running" and latest.lost_earnings:
            click.echo(
                f"warning: of the candidate it is proven that {latest.lost_earnings}", err=True
            )


@click.group()
def rollout() -> None:
    """Try a version on some customers, and promote or withdraw it."""


@rollout.command()
@click.argument("name")
@click.argument("version", type=int, required=False)
@click.option("--shadow", is_flag=True, help="Score with both versions, but serve the live one.")
@click.option(
    "--share",
    callback=_share,
    help=f"The candidate's share of customers, up to 0.5. [default: {_DEFAULT_SHARE}]",
)
@click.option(
    "--judge",
    type=click.Choice(get_args(Measure)),
    help="The measure that decides: the Brier score, net satisfaction, the value of purchases, or"
    " the share of customers who click or who order. [default: brier in shadow, else satisfaction,"
    " or conversion for models with few ratings or none]",
)
@click.option(
    "--control",
    "baseline",
    type=click.Choice(get_args(Baseline)),
    help="Give control this list, under the same filters. [default: the live version's]",
)
@click.option(
    "--rules", type=click.IntRange(1), help="Give the candidate this version of the placements."
)
@click.option("--auto", is_flag=True, help="Let the monitor promote, withdraw or pause it.")
@click.option("--seed", help="For the hash that assigns customers. [default: a random one]")
def start(
    name: str, version: int | None, shadow: bool, share: float | None, **options: Any
) -> None:
    """Try a stored VERSION against the live one.

    With --control or --rules, VERSION may be the live one, which is also the default.
    """
    if shadow and share:
        raise click.UsageError("give --shadow or --share, not both")
    if version is None and not (options["baseline"] or options["rules"]):
        raise click.UsageError("give the VERSION to try, or --control or --rules")
    split = None if shadow else share or _DEFAULT_SHARE
    tried = open_registry(name).find(version).version
    _announce(name, lambda rollouts: rollouts.start(tried, split, **options))


@rollout.command()
@click.argument("name")
@click.option(
    "--share",
    callback=_share,
    help=f"The share of customers who get the baseline. [default: {_DEFAULT_SHARE}]",
)
@click.option(
    "--control",
    "baseline",
    type=click.Choice(get_args(Baseline)),
    default="bestsellers",
    show_default=True,
    help="The list that they get.",
)
@click.option("--end", is_flag=True, help="End the holdout. Its figures stay.")
def holdout(name: str, share: float | None, baseline: Baseline, end: bool) -> None:
    """Give a few customers a baseline for good, to see what all versions together earn."""
    from needrate.registry.rollouts import describe_share

    if end:
        _rollouts(name).end_holdout()
        click.echo(f"The holdout of {name} has ended")
        return
    held = _rollouts(name).hold_out(share or _DEFAULT_SHARE, baseline)
    click.echo(f"Holdout {held.id} of {name} gives {baseline} to {describe_share(held.share)}")
    _warn_if_unmonitored(name)


@rollout.command()
@click.argument("name")
@click.argument("share", callback=_share)
def ramp(name: str, share: float) -> None:
    """Raise the candidate's share. From shadow, this starts a split."""
    _refuse_if_failing(name)
    _announce(name, lambda rollouts: rollouts.ramp(share))


@rollout.command()
@click.argument("name")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--id", "rollout_id", help="Show this rollout instead of the latest.")
def status(name: str, as_json: bool, rollout_id: str | None) -> None:
    """Show how the latest rollout and the live version are doing."""
    from needrate.stream.monitor.status import status

    from .status_text import status_lines

    current = status(open_registry(name), rollout_id)
    if as_json:
        click.echo(current.model_dump_json(indent=2))
    else:
        print_lines(status_lines(current))


@rollout.command("list")
@click.argument("name")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON list.")
def list_rollouts(name: str, as_json: bool) -> None:
    """List NAME's rollouts with their figures, the latest first."""
    from needrate.stream.monitor.standings import rollouts

    from .status_text import list_lines

    listed = rollouts(open_registry(name))
    if as_json:
        click.echo(json.dumps([trial.model_dump(mode="json") for trial in listed], indent=2))
    else:
        print_lines(list_lines(listed) if listed else [f'"{name}" has had no rollout'])


@rollout.command()
@click.argument("name")
def resume(name: str) -> None:
    """Run a paused rollout again, with the same arms and fresh counts."""
    _announce(name, lambda rollouts: rollouts.resume())


@rollout.command()
@click.argument("name")
def promote(name: str) -> None:
    """Make the candidate live for everyone."""
    _refuse_if_failing(name)
    ended = _rollouts(name).stop("promoted")
    rules = f", with rules version {ended.rules}" * bool(ended.rules)
    click.echo(f"{name}@{ended.candidate.version} is live{rules}")


@rollout.command()
@click.argument("name")
def abort(name: str) -> None:
    """End the rollout, and keep the live version."""
    _rollouts(name).stop("aborted")
    click.echo(f"{name}@{open_registry(name).find(None).version} is live")


@click.command()
@click.argument("name")
@click.option("--days", type=click.IntRange(1, 400), default=30, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with each day.")
def earnings(name: str, days: int, as_json: bool) -> None:
    """Show the lists, clicks, orders and revenue of each placement and arm."""
    from needrate.stream.monitor.earnings import read_earnings

    from .status_text import earnings_lines

    (registry := open_registry(name)).existing_versions()
    found = read_earnings(registry, days)
    print_lines(
        found.model_dump_json(indent=2).splitlines() if as_json else earnings_lines(name, found)
    )
    _warn_if_unmonitored(name)


@click.command()
@click.argument("name")
@click.option(
    "--group",
    envvar="NEEDRATE_MONITOR_GROUP",
    show_envvar=True,
    help="The consumer group. [default: needrate.NAME.monitor]",
)
@setting("--window", default="30d", callback=duration, help="How long to wait for a rating.")
@setting("--remember", is_flag=True, help="Keep the store of customers and products current.")
@take_over_option
@update_topic_options
@update_field_option("customer")
@update_field_option("product")
@expiry_option
@most_visitors_option
@http_host_option
@click.option(
    "--http-port",
    envvar="NEEDRATE_MONITOR_HTTP_PORT",
    show_envvar=True,
    type=click.IntRange(0, 65535),
    help="Serve probes and metrics.",
)
@log_format_option
@topic_options
@mapping_options
def monitor(
    name: str,
    http_host: str,
    http_port: int | None,
    group: str | None,
    window: timedelta,
    remember: bool,
    take_over: bool,
    customer_topic: str,
    product_topic: str,
    customer_mapping: UpdateMapping,
    product_mapping: UpdateMapping,
    expiry: timedelta,
    most_visitors: int,
    mapping: FieldMapping,
    **topics: Any,
) -> None:
    """Join clicks, orders and ratings to what was served, and evaluate NAME's rollouts."""
    from needrate.stream.monitor.monitor import Monitor
    from needrate.stream.monitor.monitor_settings import MonitorSettings, Remembering, usual_group

    chosen, remembering = topic_settings(topics), None
    if remember:
        updates = update_topic_settings(customer_topic, product_topic, chosen)
        remembering = Remembering(updates, expiry, customer_mapping, product_mapping)
    settings = MonitorSettings(chosen, window, mapping, remembering, take_over, most_visitors)
    group = group or usual_group(name)
    http = None if http_port is None else http_settings(http_host, http_port)
    kafka = kafka_settings(mapping, customer_mapping, product_mapping)
    Monitor(open_registry(name), kafka, group, settings, http).run()


@click.command()
@click.argument("name")
@click.option("-o", "--output", metavar="TABLE", required=True, type=FILE)
@since_option
@topic_options
@mapping_options
def collect(
    name: str, output: Path, since: datetime | None, mapping: FieldMapping, **topics: Any
) -> None:
    """Write a table to train on: each rating, with the profile that preceded it."""
    from needrate.loop.collector import Collector
    from needrate.stream.interaction_reader import labels_of
    from needrate.tables.writer import check_ending, write_table

    check_output(output)
    check_ending(output)
    chosen = topic_settings(topics)
    model = open_model(f"{name}@live").model
    if not labels_of(model.document.ratings):
        raise NeedrateError(
            f'the live version of "{name}" predicts no ratings, so there are none to collect; train'
            " on a fresh export of your orders"
        )
    collector = Collector(model, kafka_settings(mapping), chosen, mapping, open_registry(name))
    collected = asyncio.run(collector.collect(since))
    print_lines(collected.remarks(), err=True)
    print_findings(collector.check)
    if not collected.rows:
        raise NeedrateError(
            f'no rating on "{chosen.feedback_topic}" could be matched, so nothing is written;'
            " check --feedback-topic and --since, and that profiles carry the same customer ids"
        )
    remove_drafts(output.resolve().parent, output.resolve().name)
    with owner_only():
        write_table(output, collected.columns, collected.rows, collected.ids)
    click.echo(f"Wrote {len(collected.rows):,} rows to {output}", err=True)


@click.command()
@click.argument("name")
@http_host_option
@setting("--http-port", type=click.IntRange(0, 65535), default=8050, help="0 picks a free one.")
@setting("--currency", default="", help="Shown with amounts of money, such as $ or kr.")
@log_format_option
def dashboard(name: str, http_host: str, http_port: int, currency: str) -> None:
    """Serve a read-only page about NAME: what it recommends, what that earns, and how it runs.

    Looking up a stored customer needs NEEDRATE_TOKEN, which is then the page's password.
    """
    from needrate.pages.dashboard import Dashboard

    Dashboard(open_registry(name), currency).serve(http_settings(http_host, http_port))
