"""Commands that publish versions and choose the live one."""

import json
import sys
from typing import TYPE_CHECKING

import click

from needrate.models import Model
from needrate.scoring.batch import SHORT_DIGEST

from .arguments import Command, open_model, open_registry
from .model_text import aligned, print_lines
from .rules_commands import warn_of_misfits

if TYPE_CHECKING:
    from needrate.registry.registry import Registry

_CHANGES_SHOWN = 10
_GATED_STATUS = 3


def publish_options(command: Command) -> Command:
    for flag, meaning in (
        ("--force", "Make it live even if it fails the checks, and abort any rollout."),
        ("--no-activate", "Store the version without making it live."),
    ):
        command = click.option(flag, is_flag=True, help=meaning)(command)
    return command


def publish_model(registry: "Registry", model: Model, no_activate: bool, force: bool) -> None:
    from needrate.registry.gate import Gated
    from needrate.stream.health.eviction import refuse_eviction

    refuse_eviction(registry, has_store=False)
    try:
        version = registry.publish(model, activate=not no_activate, force=force)
    except Gated as stopped:
        print_lines([f"needrate: {stopped}"], err=True)
        click.echo(stopped.version)
        sys.exit(_GATED_STATUS)
    click.echo(f"{registry.name}@{version} is {'stored' if no_activate else 'live'}", err=True)
    if not no_activate:
        warn_of_misfits(registry)
    click.echo(version)


@click.command()
@click.argument("model")
@click.argument("name")
@publish_options
def publish(model: str, name: str, no_activate: bool, force: bool) -> None:
    """Store a model in Redis and make it live. Prints its version.

    A model that fails the checks against the live version is only stored, with exit status 3.
    """
    opened = open_model(model).model
    publish_model(open_registry(name), opened, no_activate, force)


@click.command()
@click.argument("name")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with all history.")
def versions(name: str, as_json: bool) -> None:
    """List a model's versions and its latest changes."""
    registry = open_registry(name)
    stored, deployment = registry.existing_versions(), registry.deployment()
    live = deployment.live.version if deployment else None
    history = registry.history()
    if as_json:
        listing = {
            "name": name,
            "live": live,
            "versions": [v.model_dump(mode="json") | {"live": v.version == live} for v in stored],
            "history": [change.model_dump(mode="json") for change in history],
        }
        click.echo(json.dumps(listing, indent=2))
        return
    roles = {live: "live"}
    if deployment and deployment.unfinished:
        roles[deployment.unfinished.candidate.version] = "candidate"
    header = ("version", "digest", "published (UTC)", "method", "experts", "rows", "accuracy")
    has_lists = any(version.lists for version in stored)
    rows = [
        (
            version.version,
            version.digest[:SHORT_DIGEST],
            f"{version.published:%F %T}",
            version.method,
            version.experts,
            version.rows or "",
            f"{version.held_back.accuracy:.3f}" if version.held_back else "",
            *[f"{version.lists.ours:.3f}" if version.lists else ""] * has_lists,
            roles.get(version.version, ""),
        )
        for version in stored
    ]
    click.echo("\n".join(aligned([(*header, *["NDCG@10"] * has_lists, ""), *rows])) + "\n")
    print_lines(
        f"{change.time:%F %T}  {change.action} {change.version}: {change.cause}"
        + (f" (by {change.by})" if change.by else "")
        for change in history[-_CHANGES_SHOWN:]
    )


@click.command()
@click.argument("name")
@click.argument("version", type=int)
def activate(name: str, version: int) -> None:
    """Make a stored version live."""
    (registry := open_registry(name)).activate(version)
    click.echo(f"{name}@{version} is live")
    warn_of_misfits(registry)


@click.command()
@click.argument("name")
def rollback(name: str) -> None:
    """Go back to the version that was live before, and abort any rollout. Repeat to go further."""
    registry = open_registry(name)
    click.echo(f"{name}@{registry.rollback()} is live")
    warn_of_misfits(registry)


@click.command()
@click.argument("name")
@click.option("--keep", metavar="N", type=click.IntRange(min=1), required=True)
def prune(name: str, keep: int) -> None:
    """Delete all but the newest N versions and those in use."""
    deleted = open_registry(name).prune(keep)
    click.echo(f"Deleted versions: {', '.join(map(str, deleted)) or 'none'}")
