"""Models and versions as text for a terminal."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence

import click

from needrate.models import Model
from needrate.models.document import Document, Quality
from needrate.models.listing import list_experts

_BAR_WIDTH = 8
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """A table's text must not move the cursor or recolour the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def print_lines(lines: Iterable[str], err: bool = False) -> None:
    for line in lines:
        click.echo(printable(line), err=err)


def aligned(rows: Sequence[Sequence[object]], left: int = 1) -> Iterator[str]:
    """Columns set right, but for the last `left` of them."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = [
            cell.ljust(width) if at >= len(widths) - left else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        yield "  ".join(padded).rstrip()


def summary(document: Document) -> Iterator[str]:
    ratings, training = document.ratings, document.training
    rows = f" from {training.rows:,} rows" if training else ""
    yield f'{len(document.experts):,} experts on "{ratings.column}"{rows} ({document.method})'
    if ratings.satisfied:
        satisfied = " or ".join(ratings.satisfied)
        yield f"Recommends when {satisfied} is at least {document.recommend_at:.0%} likely"
    else:
        yield "Recommends nothing: train with --satisfied to say which ratings are good"
    if training and training.held_back:
        yield from quality_lines(training.held_back, "held-back rows")
    elif training:
        yield "Not evaluated: holding back test rows needs ten customers or more"


def quality_lines(quality: Quality, what: str) -> Iterator[str]:
    yield f"On {quality.rows:,} {what}:"
    yield f"  accuracy  {quality.accuracy:.3f}  (base rates {quality.base_accuracy:.3f})"
    yield f"  log-loss  {quality.log_loss:.3f}  (base rates {quality.base_log_loss:.3f})"
    if quality.recommended is not None:
        precision = quality.rightly_recommended
        detail = "" if precision is None else f"; {precision:.0%} of those customers were satisfied"
        yield f"  recommends on {quality.recommended:.0%} of rows{detail}"
    if quality.abstained:
        yield f"  abstains on {quality.abstained:.0%} of rows"


def expert_lines(model: Model) -> Iterator[str]:
    document = model.document
    total = f"{document.training.rows:,}" if document.training else ""
    everyone = (f"{rate:.0%}" for rate in document.ratings.base_rates)
    rows: list[Sequence[object]] = [
        ("expert", "rows", *document.ratings.labels, "strength", "favours", "when"),
        ("", total, *everyone, "", "", "everyone"),
    ]
    for listed in list_experts(model):
        expert, bar = listed.expert, "#" * math.ceil(listed.strength * _BAR_WIDTH)
        beliefs = (f"{belief:.0%}" for belief in expert.beliefs)
        rows.append((expert.id, f"{expert.rows:,}", *beliefs, bar, listed.favours, listed.when))
    yield "Each expert is a rule about a group of past customers. The table shows the group's size,"
    yield "the ratings it gave, and how strongly the rule moves a prediction. Strongest first."
    yield ""
    yield from aligned(rows, left=3)
