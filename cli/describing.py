"""Models and versions as text for a terminal."""

import re
from collections.abc import Iterator, Sequence

from needrate.models import Model
from needrate.models.document import Document, Quality

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """A table's text must not move the cursor or recolour the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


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
        yield "Too few customers to hold any back, so its quality is not measured"


def quality_lines(quality: Quality, what: str) -> Iterator[str]:
    yield f"On {quality.rows:,} {what}:"
    yield f"  accuracy  {quality.accuracy:.3f}  (base rates {quality.base_accuracy:.3f})"
    yield f"  log-loss  {quality.log_loss:.3f}  (base rates {quality.base_log_loss:.3f})"
    if quality.recommended is not None:
        rightly = quality.rightly_recommended
        detail = "" if rightly is None else f", rightly in {rightly:.0%} of those"
        yield f"  recommends to {quality.recommended:.0%}{detail}"
    if quality.abstained:
        yield f"  abstains on {quality.abstained:.0%}"


def expert_lines(model: Model) -> Iterator[str]:
    """The strongest expert first."""
    document, fusion = model.document, model.predictor.fusion
    labels, descriptions = document.ratings.labels, document.descriptions()
    total = document.training.rows if document.training else ""
    rows: list[Sequence[object]] = [
        ("expert", "rows", *labels, "weight", "favours", "when"),
        ("", total, *(f"{rate:.0%}" for rate in document.ratings.base_rates), "", "", "everyone"),
    ]
    for position, favoured in zip(fusion.order, fusion.favours, strict=True):
        expert = document.experts[position]
        beliefs = (f"{belief:.0%}" for belief in expert.beliefs)
        when = descriptions[position]
        rows.append(
            (expert.id, expert.rows, *beliefs, f"{expert.weight:.3g}", labels[favoured], when)
        )
    return aligned(rows, left=2)
