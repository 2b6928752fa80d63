"""Commands that read a model and ask it."""

import json
import sys
from dataclasses import asdict
from itertools import chain
from pathlib import Path

import click

from needrate.common.files import write_file
from needrate.events.avro_schema import avro_schema
from needrate.events.decoding.mapping import SKIPPED, FieldMapping
from needrate.events.decoding.mapping_check import PROFILE_FIELDS, MappingCheck
from needrate.models.json_schema import KINDS
from needrate.recommend.query import Options
from needrate.scoring.pipeline import Pipeline
from needrate.tables.decimal_marks import Mark

from .arguments import (
    FILE,
    check_output,
    decimal_option,
    open_model,
    output_format_option,
    read_tables,
    reasons_option,
    table_options,
)
from .field_options import mapping_options, print_findings
from .model_text import (
    expert_lines,
    group_lines,
    neighbour_lines,
    print_lines,
    quality_lines,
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
@reasons_option
@decimal_option
@mapping_options
def predict(
    model: str, profiles: Path, reasons: int | None, decimal: Mark | None, mapping: FieldMapping
) -> None:
    """Print a prediction event for each profile, as JSON Lines.

    PROFILES is a table, a file of JSON Lines events, or - for events on standard input.
    """
    from .event_files import read_events

    deployed = open_model(model)
    attributes = list(deployed.model.document.attributes_by_column)
    batches, mapping = read_events(
        profiles, decimal, mapping, attributes, ids=deployed.model.document.id_columns
    )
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
        lines = [message.output + b"\n" for message in part if not message.rejection]
        click.echo(b"".join(lines), nl=False)
    if skipped:
        click.echo(f"Events skipped by --only: {skipped:,}", err=True)
    print_findings(check)
    sys.exit(int(rejected or check.skips_every_event))


@click.command()
@click.argument("model")
@click.argument("table", type=FILE)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as one JSON object.")
@click.option("--report", metavar="FILE.html", type=FILE, help="Also write a page with charts.")
@click.option(
    "--history",
    metavar="TABLE",
    type=FILE,
    multiple=True,
    help="Earlier ratings, such as those it was trained on, as the customers' histories.",
)
@table_options
@decimal_option
def evaluate(
    model: str,
    table: Path,
    history: tuple[Path, ...],
    product_table: Path | None,
    customer_table: Path | None,
    as_json: bool,
    report: Path | None,
    decimal: Mark | None,
) -> None:
    """Measure a model on rated rows, which it should not have been trained on."""
    from needrate.pages.report import evaluation_report
    from needrate.trainer.evaluation.by_group import by_group
    from needrate.trainer.evaluation.cases import ratings_in, without_tested
    from needrate.trainer.evaluation.off_policy import count_invalid, off_policy, propensities_in
    from needrate.trainer.evaluation.outcomes import Outcomes

    opened = open_model(model).model
    rating, ids = opened.document.ratings.column, opened.document.id_columns
    rated = read_tables([table], product_table, customer_table, decimal, rating, ids)
    if report:
        check_output(report, (table, *history, Path(model), product_table, customer_table))
    earlier, repeated = None, 0
    if history:
        given = read_tables(history, None, None, decimal, rating, ids).ratings
        earlier = without_tested(given, rated.ratings, opened.document)
        repeated = len(given) - len(earlier)
    outcomes = Outcomes.on(opened, rated, earlier)
    groups = by_group(outcomes)
    left_out = len(rated.ratings) - len(outcomes.ratings)
    warnings = [*rated.ratings.notes, *outcomes.cases.notes]
    if left_out:
        warnings.insert(0, f"Rows with no rating that the model knows are left out: {left_out:,}")
    if repeated:
        warnings.append(
            f"Rows of --history that are also under test are left out of it: {repeated:,}. If the"
            " model was trained on them, these figures are too good"
        )
    if absent := outcomes.cases.absent:
        warnings.append(f"{table} lacks {', '.join(absent)}; those cells are unknown")
    propensities = propensities_in(rated.ratings)[ratings_in(rated.ratings, opened) >= 0]
    if invalid := count_invalid(rated.ratings):
        warnings.append(f"Propensities that are not above 0 and at most 1 are ignored: {invalid:,}")
    estimate = off_policy(outcomes, propensities)
    if not estimate and (propensities > 0).any():
        warnings.append(
            "None of its first choices was rated, so how it would do can't be estimated"
        )
    print_lines(warnings, err=True)
    if as_json:
        products = {name: figures.model_dump() for name, figures in outcomes.by_product().items()}
        figures = outcomes.quality().model_dump() | {"left_out": left_out, "products": products}
        figures["groups"] = {
            group: {name: scores.model_dump() for name, scores in by_predictor.items()}
            for group, by_predictor in groups.items()
        }
        figures["if_live"] = estimate and asdict(estimate)
        click.echo(json.dumps(figures, indent=2))
    else:
        print_lines(quality_lines(outcomes.quality(), f"rows of {table}"))
        print_lines(group_lines(groups))
        print_lines([str(estimate)] if estimate else [])
    if report:
        page = evaluation_report(outcomes, groups, Path(model).name, table.name, warnings, estimate)
        write_file(report, page.encode())
        click.echo(f"Wrote {report}", err=True)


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
