"""Commands that store placements, and choose their live version."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from needrate.common.errors import NeedrateError
from needrate.events.placements import Placements
from needrate.models import Model
from needrate.models.placement_check import absences, misfits

from .arguments import FILE, open_registry
from .model_text import aligned, print_lines

if TYPE_CHECKING:
    from needrate.registry.registry import Registry


@click.group()
def rules() -> None:
    """Store the placements: named lists, each with its filter, rules and dates."""


@rules.command("set")
@click.argument("name")
@click.argument("file", type=FILE)
@click.option("--check", is_flag=True, help="Only check the file.")
@click.option("--no-activate", is_flag=True, help="Only store it, for `rollout start --rules`.")
@click.option(
    "--force", is_flag=True, help="Allow ids and values that no product has yet, or an empty file."
)
def set_rules(name: str, file: Path, check: bool, no_activate: bool, force: bool) -> None:
    """Check a TOML file against the live catalogue, and make it live. Prints its version."""
    placements, registry = Placements.read(file), open_registry(name)
    if not (placements.by_name or force):
        raise NeedrateError(f"{file} has no placements; to remove them all, add --force")
    model = _live_model(registry)
    rejected = list(misfits(placements, model).values())
    if (deployment := registry.deployment()) and (rollout := deployment.unfinished):
        tried = misfits(placements, _with_store(registry, registry.load(rollout.candidate)))
        whose = f"for the candidate, version {rollout.candidate.version}, "
        rejected += [whose + problem for problem in tried.values() if problem not in rejected]
    absent = list(absences(placements, model))
    print_lines([f"needrate: {file}: {problem}" for problem in rejected + absent], err=True)
    if rejected or (absent and not force):
        advice = "" if rejected else "; if those products are yet to come, add --force"
        raise NeedrateError(f"{file} does not fit {name}@live, and is not stored{advice}")
    for removed in sorted(registry.placements.live_names() - placements.by_name.keys()):
        lacks = f'{file} lacks the placement "{removed}"'
        print_lines([f"needrate: {lacks}, so events that name it will be rejected"], err=True)
    if check:
        print_lines([f"{file} fits {name}@live"], err=True)
        return
    version = registry.placements.store(placements, activate=not no_activate)
    is_live = (state := registry.placements.state()) and state.live.version == version
    click.echo(f"Rules version {version} of {name} is {'live' if is_live else 'stored'}", err=True)
    click.echo(version)


@rules.command()
@click.argument("name")
@click.argument("version", type=int, required=False)
def show(name: str, version: int | None) -> None:
    """Print the live file of placements, or an earlier version, as it was written."""
    (registry := open_registry(name)).existing_versions()
    stored = registry.placements
    placements = stored.live() if version is None else stored.load(version)
    if not placements.version:
        raise NeedrateError(f'"{name}" has no placements; store some with `needrate rules set`')
    click.echo(placements.text, nl=False)
    if version is None:
        warn_of_misfits(registry)


@rules.command()
@click.argument("name")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def versions(name: str, as_json: bool) -> None:
    """List the versions of the placements."""
    (registry := open_registry(name)).existing_versions()
    state, stored = registry.placements.state(), registry.placements.versions()
    live = state.live.version if state else None
    if as_json:
        listed = [version.model_dump(mode="json", exclude={"text"}) for version in stored]
        click.echo(json.dumps({"name": name, "live": live, "versions": listed}, indent=2))
        return
    if not state:
        click.echo(f'"{name}" has no placements')
        return
    rows = [
        (
            v.version,
            f"{v.stored:%F %T}",
            v.by,
            ", ".join(v.placements),
            "live" * (v.version == live),
        )
        for v in stored
    ]
    print_lines(aligned([("version", "stored (UTC)", "by", "placements", ""), *rows], left=5))
    print_lines(["", f"{state.time:%F %T}  {state.action} {live} (by {state.by})"])


@rules.command()
@click.argument("name")
def rollback(name: str) -> None:
    """Go back to the placements that were live before. Repeat to go further."""
    (registry := open_registry(name)).existing_versions()
    click.echo(f"Rules version {registry.placements.rollback()} of {name} is live")
    warn_of_misfits(registry)


def warn_of_misfits(registry: "Registry") -> None:
    """After a change that must go ahead all the same, such as a rollback."""
    try:
        if not (placements := registry.placements.live()).by_name:
            return
        model = _live_model(registry)
        problems = [f"events are rejected: {each}" for each in misfits(placements, model).values()]
        problems += absences(placements, model)
    except NeedrateError as error:
        problems = [f"they could not be checked: {error}"]
    print_lines([f"needrate: in the placements, {problem}" for problem in problems], err=True)


def _live_model(registry: "Registry") -> Model:
    return _with_store(registry, registry.load(registry.find(None)))


def _with_store(registry: "Registry", model: Model) -> Model:
    from needrate.scoring.batch import Deployed
    from needrate.store.catalogue_follower import with_stored_products
    from needrate.store.completeness import Completeness

    if not ((state := Completeness(registry).read()).has or state.topics):
        return model
    return with_stored_products(registry, Deployed(registry.name, None, model)).model
