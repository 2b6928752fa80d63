"""`needrate evaluate`: a model's lists and ratings, measured on a table."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from needrate.common.files import write_file
from needrate.tables.decimal_marks import Mark

from .arguments import FILE, check_output, decimal_option, open_model, read_tables, table_options
from .model_text import group_lines, list_lines, print_lines, quality_lines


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
    help="Earlier rows, such as those it was trained on, as the customers' pasts.",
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
    """Measure a model on orders, views or ratings that it was not trained on."""
    from needrate.pages.report import evaluation_report
    from needrate.trainer.evaluation.findings import Findings

    opened = open_model(model).model
    document = opened.document
    roles = document.exports(), bool(document.choices)
    tested = read_tables([table], product_table, customer_table, decimal, *roles)
    if report:
        check_output(report, (table, *history, Path(model), product_table, customer_table))
    earlier = read_tables(history, None, None, decimal, *roles).ratings if history else None
    found = Findings.on(opened, tested, earlier)
    print_lines([*found.warnings, *found.notes], err=True)
    if as_json:
        figures: dict[str, Any] = {"lists": found.lists and found.lists.model_dump()}
        if outcomes := found.outcomes:
            products = {name: each.model_dump() for name, each in outcomes.by_product().items()}
            figures |= outcomes.quality().model_dump()
            figures |= {"left_out": found.unrated, "products": products}
            figures["groups"] = {
                group: {name: scores.model_dump() for name, scores in by_predictor.items()}
                for group, by_predictor in found.groups.items()
            }
            figures["if_live"] = found.estimate and asdict(found.estimate)
        click.echo(json.dumps(figures, indent=2))
    else:
        print_lines(list_lines(found.lists, f"choices in {table}") if found.lists else [])
        if found.outcomes:
            print_lines(quality_lines(found.outcomes.quality(), f"rows of {table}"))
            print_lines(group_lines(found.groups))
            print_lines([str(found.estimate)] if found.estimate else [])
    if report:
        write_file(report, evaluation_report(opened, found, Path(model).name, table.name).encode())
        click.echo(f"Wrote {report}", err=True)
