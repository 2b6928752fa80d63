"""Commands that read a model and ask it."""

import json
import sys
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

import click

from needrate.events.avro_schema import avro_schema
from needrate.events.decoding.mapping import SKIPPED, FieldMapping
from needrate.events.decoding.mapping_check import PROFILE_FIELDS, MappingCheck
from needrate.events.placements import Placements
from needrate.models.json_schema import KINDS
from needrate.recommend.query import Options
from needrate.scoring.batch import Message
from needrate.scoring.pipeline import Pipeline
from needrate.tables.decimal_marks import Mark

from .arguments import (
    FILE,
    decimal_option,
    open_model,
    output_format_option,
    reasons_option,
)
from .field_options import mapping_options, print_findings
from .model_text import (
    expert_lines,
    neighbour_lines,
    print_lines,
    summary,
)


@click.command()
@click.argument("model")
@click.option(
    "--similar", metavar="PRODUCT", help="List this product's nearest neighbours instead."
)
def show(model: str, similar: str | None) -> None:
    """List a model's experts, the strongest first."""
    opened = open_model(model).model
    if similar is not None:
        print_lines(list(neighbour_lines(opened, similar)))
        return
    print_lines([*summary(opened.document), "", *expert_lines(opened)])


@click.command()
@click.argument("model")
@click.argument("profiles", type=FILE)
@click.option("--rules", metavar="FILE", type=FILE, help="Placements, in place of the stored ones.")
@click.option(
    "--at",
    metavar="TIME",
    type=click.DateTime(["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S%z"]),
    help="The events' time, such as a day of a sale.  [default: now]",
)
@reasons_option
@decimal_option
@mapping_options
def predict(
    model: str,
    profiles: Path,
    rules: Path | None,
    at: datetime | None,
    reasons: int | None,
    decimal: Mark | None,
    mapping: FieldMapping,
) -> None:
    """Print a prediction event for each profile, as JSON Lines.

    PROFILES is a table, a file of JSON Lines events, or - for events on standard input.
    """
    from .event_files import read_events

    deployed = open_model(model)
    if rules:
        deployed = replace(deployed, placements=Placements.read(rules))
    attributes = list(deployed.model.document.attributes_by_column)
    batches, mapping = read_events(
        profiles, decimal, mapping, attributes, ids=deployed.model.document.id_columns
    )
    if at:
        batches = (_dated(messages, at) for messages in batches)
    pipeline, skipped, rejected = Pipeline(Options(reasons), mapping), 0, False
    check = MappingCheck(mapping, PROFILE_FIELDS)
    for part in chain.from_iterable(pipeline.run(messages, deployed) for messages in batches):
        check.see(message.content for message in part)
        for message in part:
            if message.rejection is SKIPPED:
                skipped += 1
            elif message.rejection:
                rejected = True
                print_lines([f"needrate: {message.origin}: {message.rejection.message}"], err=True)
        lines = [message.answer + b"\n" for message in part if not message.rejection]
        click.echo(b"".join(lines), nl=False)
    if skipped:
        click.echo(f"Events skipped by --only: {skipped:,}", err=True)
    print_findings(check)
    sys.exit(int(rejected or check.skips_every_event))


def _dated(messages: list[Message], at: datetime) -> list[Message]:
    for message in messages:
        message.timestamp = round(at.replace(tzinfo=at.tzinfo or UTC).timestamp() * 1000)
    return messages


@click.command()
@click.argument("model")
@click.option("-o", "--output", metavar="FILE", required=True, type=FILE)
def export(model: str, output: Path) -> None:
    """Write a model, such as NAME@live, to a file, exactly as it is stored."""
    open_model(model).model.save(output)


@click.command()
@click.argument("model", required=False)
@click.option("--event", type=click.Choice(list(KINDS)), help="Only this kind of event.")
@output_format_option
def schema(model: str | None, event: str | None, output_format: str) -> None:
    """Print JSON Schema for the events. With a MODEL, it lists attributes and values.

    With --output-format avro, print the Avro schema of a prediction event.
    """
    from needrate.models.json_schema import schema

    if output_format == "avro":
        if event not in (None, "prediction"):
            raise click.UsageError("only predictions are written as Avro; drop --output-format")
        click.echo(json.dumps(avro_schema(), indent=2))
        return
    document = open_model(model).model.document if model else None
    click.echo(json.dumps(schema(document, event), indent=2))
