"""The command that makes a model from a shop's tables."""

from collections.abc import Callable
from itertools import filterfalse
from pathlib import Path
from typing import Any, get_args

import click

from needrate.common.kinds import KINDS
from needrate.models.document import Method
from needrate.tables.decimal_marks import Mark
from needrate.trainer.settings import Settings

from .arguments import (
    FILE,
    Command,
    check_output,
    decimal_option,
    open_registry,
    read_tables,
    table_options,
)
from .model_text import (
    print_lines,
    summary,
)
from .role_advice import advising_on_roles
from .version_commands import publish_model, publish_options


def _tuning(flag: str, kind: type, meaning: str) -> Callable[[Command], Command]:
    default = Settings.model_fields[flag.removeprefix("--").replace("-", "_")].default
    return click.option(flag, type=kind, default=default, show_default=True, help=meaning)


def _kind_means(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    means: dict[str, str] = {}
    for pair in given:
        word, _, kind = map(str.strip, pair.rpartition("="))
        if not word or kind not in (*KINDS, "ignore"):
            raise click.BadParameter(
                f'write WORD=KIND, where KIND is {", ".join(KINDS)} or ignore, not "{pair}"'
            )
        if means.setdefault(word, kind) != kind:
            raise click.BadParameter(f'"{word}" is given as both {means[word]} and {kind}')
    return means


def training_options(command: Command) -> Command:
    options = [
        click.option("--product", metavar="COL", help="The column that names the product."),
        click.option("--customer", metavar="COL", help="The column that names the customer."),
        click.option("--order", metavar="COL", help="The column that names the order."),
        click.option("--time", metavar="COL", help="The column that says when it happened."),
        click.option("--rating", metavar="COL", help="The column of ratings, if there is one."),
        click.option("--kind", metavar="COL", help=f"The column that says: {', '.join(KINDS)}."),
        click.option(
            "--kind-means",
            metavar="WORD=KIND",
            multiple=True,
            callback=_kind_means,
            help="What a word in --kind, or the name of a TABLE, means. KIND may also be ignore.",
        ),
        click.option(
            "--quantity", metavar="COL", help="The column of quantities. Below 0 is a return."
        ),
        click.option("--value", metavar="COL", help="The column of each line's total."),
        click.option("--price", metavar="COL", help="The column of each unit's price."),
        table_options,
        click.option(
            "--parent", metavar="COL", help="The column that names what a variant belongs to."
        ),
        click.option("--tags", metavar="COL", multiple=True, help="A column of sets, such as a|b."),
        click.option(
            "--scale",
            metavar="WORST,…,BEST",
            callback=lambda _context, _option, given: (
                tuple(map(str.strip, given.split(","))) if given else ()
            ),
            help="The ratings, the worst first. Any other counts as no rating.",
        ),
        click.option("--ignore", metavar="COL", multiple=True, help="A column not to learn from."),
        click.option(
            "--ask", metavar="COL", multiple=True, help="A column that ask_next may name."
        ),
        click.option(
            "--satisfied",
            metavar="RATING",
            multiple=True,
            help="A rating that counts as satisfied. [default: the better half of the scale]",
        ),
        _tuning(
            "--recommend-at", float, "Recommend from this probability of satisfaction upwards."
        ),
        click.option(
            "--method",
            type=click.Choice(get_args(Method)),
            default=Settings.model_fields["method"].default,
            show_default=True,
        ),
        _tuning("--max-experts", int, "The most experts that the model may have."),
        click.option(
            "--no-history", is_flag=True, help="Learn nothing from who chose or rated what."
        ),
        decimal_option,
        _tuning("--min-support", float, "paper: the least share of rows that a rule must fit."),
        _tuning("--min-confidence", float, "paper: the least confidence of a rule."),
        _tuning("--max-conditions", int, "paper: the most conditions in a rule."),
        _tuning(
            "--max-candidates",
            int,
            "paper: stop if mining must count more preconditions than this.",
        ),
        _tuning("--tolerance", float, "paper: confidences this close count as the same."),
        _tuning(
            "--min-coverage", int, "paper: the fewest rows for which an expert must be necessary."
        ),
        _tuning("--bins", int, "paper: the most ranges that a numeric column is cut into."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@click.argument("tables", metavar="TABLE...", nargs=-1, required=True, type=FILE)
@training_options
@click.option("-o", "--output", metavar="MODEL", type=FILE, help="Save the model to this file.")
@click.option("--publish", metavar="NAME", help="Publish the model under this name.")
@publish_options
def train(
    tables: tuple[Path, ...],
    product_table: Path | None,
    customer_table: Path | None,
    decimal: Mark | None,
    output: Path | None,
    publish: str | None,
    no_activate: bool,
    force: bool,
    **chosen: Any,
) -> None:
    """Learn from tables of orders, views or ratings, with a row for each product in them."""
    from needrate.trainer import training

    with advising_on_roles(tables, chosen, decimal):
        settings = Settings.checked(**chosen)
    if output:
        check_output(output, (*tables, product_table, customer_table))
    registry = open_registry(publish) if publish is not None else None
    if registry:
        registry.versions()  # A wrong address must show before the work, not after it.

    roles = settings.exports(), settings.has_log
    with advising_on_roles(tables, chosen, decimal):
        model = training.train(
            read_tables(tables, product_table, customer_table, decimal, *roles),
            settings,
            lambda line: print_lines([line], err=True),
        )
    # With --publish, standard output holds the version number alone.
    print_lines(summary(model.document), err=registry is not None)
    assert model.document.training
    notes = filterfalse(training.needs_attention, model.document.training.notes)
    print_lines(["How the tables were read:", *(f"  {note}" for note in notes)], err=True)
    if output:
        model.save(output)
        click.echo(f"Saved {output}", err=True)
    if registry:
        publish_model(registry, model, no_activate, force)
    elif not output:
        click.echo("Not saved: add -o MODEL or --publish NAME to keep it", err=True)
