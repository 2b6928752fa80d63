"""Models and versions as text for a terminal."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import click
import numpy as np

from needrate.common.errors import NeedrateError, suggest
from needrate.common.values import fold
from needrate.models import Model
from needrate.models.choices.choices import Choices
from needrate.models.document import Document, Figures, ListQuality, Quality
from needrate.recommend.catalogue import Catalogue

_BAR_WIDTH = 8
_NEIGHBOURS = 10
_EXAMPLES = 3
_MOST_SUGGESTED = 20_000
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
    if document.choices:
        yield from _choice_lines(document, document.choices)
    if not ratings.labels:
        yield "Satisfaction was not learned from ratings or returns, so lists go by interest alone"
        return
    rows = f" from {training.rows:,} rows" if training else ""
    subject = "returns" if ratings.of_returns else f'"{ratings.column}"'
    yield f"{len(document.experts):,} experts on {subject}{rows} ({document.method})"
    if document.history:
        source = "returns" if ratings.of_returns else "ratings"
        yield f"With history: products' reputations, and customers' tastes from their {source}"
    if ratings.satisfied:
        satisfied = " or ".join(ratings.satisfied)
        likely = f"at least {document.recommend_at:.0%} likely"
        if ratings.of_returns:
            yield f"Recommends a product that the customer is {likely} to keep"
        else:
            yield f"Recommends when {satisfied} is {likely}"
        settings = training.settings if training else {}
        is_by_order = settings.get("scale") and not settings.get("satisfied")
        if is_by_order and ratings.labels[-1] not in ratings.satisfied:
            yield (
                f"warning: --scale made {ratings.labels[-1]} the best rating, but the needrate that"
                " trained this model did not count it as satisfied; train it again"
            )
    else:
        yield "Recommends nothing: train with --satisfied to say which ratings are good"
    if training and training.held_back:
        yield from quality_lines(training.held_back, "held-back rows")
        yield from group_lines(training.by_group or {})
    elif training and not ratings.of_returns:
        yield "Not evaluated: holding back test rows needs ten customers or more"


def _choice_lines(document: Document, choices: Choices) -> Iterator[str]:
    training, products = document.training, len(choices.neighbours.counts)
    rows = f", from {training.log_rows:,} rows" if training and training.log_rows else ""
    repeated = choices.bought_again()
    yield f"Choices among {products:,} products{rows}; customers come back to {repeated:,} of them"
    if training and training.lists:
        yield from list_lines(training.lists, f"{'latest' if choices.end else 'held-back'} choices")
    elif training:
        yield "Lists are not measured: that needs about a hundred customers"


def list_lines(lists: ListQuality, what: str) -> Iterator[str]:
    yield f"NDCG@10 of {lists.lists:,} top tens on the {what} (0 to 1, higher is better):"
    width = max(map(len, lists.ndcg))
    for name, ndcg in lists.ndcg.items():
        lead = f"  ({lists.lead(name)})" if name in lists.errors else ""
        yield f"  {name:{width}}  {ndcg:.3f}{lead}"
    if lists.regret is not None:
        yield f"  regret: {lists.regret:.0%} of the listed products that were chosen disappointed"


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


def group_lines(groups: Mapping[str, Mapping[str, Figures]]) -> Iterator[str]:
    rows: list[Sequence[object]] = [("RMSE", "log-loss", "AUC", "NDCG@10", "coverage", "")]
    for group, by_predictor in groups.items():
        rows.append((*[""] * 5, f"{group}, {next(iter(by_predictor.values())).rows:,} rows:"))
        for name, found in by_predictor.items():
            figures = found.rmse, found.log_loss, found.auc, found.ndcg, found.coverage
            cells = ("-" if figure is None else f"{figure:.3f}" for figure in figures)
            rows.append((*cells, f"  {name}"))
    if groups:
        if all(row[3] in ("", "-") for row in rows[1:]):
            rows = [(*row[:3], row[-1]) for row in rows]
        width = max(len(str(row[-1])) for row in rows)
        yield from aligned([(str(row[-1]).ljust(width), *row[:-1]) for row in rows], left=0)


def _position(catalogue: Catalogue, product: str) -> int:
    """By its id, or else by its title."""
    if (position := catalogue.lookup[product]) >= 0:
        return position
    titled = [at for at, title in enumerate(catalogue.titles) if fold(title) == fold(product)]
    if len(titled) > 1:
        ids = ", ".join(catalogue.ids[at] for at in titled)
        raise NeedrateError(f'several products have the title "{product}"; give one id of {ids}')
    if not titled:
        names = [*catalogue.titles, *catalogue.ids][:_MOST_SUGGESTED]
        raise NeedrateError(f'the model has no product "{product}"; {suggest(product, names)}')
    return titled[0]


def neighbour_lines(model: Model, product: str) -> Iterator[str]:
    catalogue = model.catalogue
    if model.document.history is None:
        raise NeedrateError(
            "this model has no history of ratings; for products that are alike, ask for the list"
            ' "similar", or train with --rating'
        )
    position = _position(catalogue, product)
    nearest = [pair for pair in model.neighbours(position, _NEIGHBOURS) if pair[1] >= 0.05]
    if not nearest:
        yield f"The ratings don't yet show which products are like {catalogue.title(position)}"
        return
    yield f"Fans of {catalogue.title(position)} also like:"
    rows = [
        (
            f"{similarity:.2f}",
            f"{catalogue.popularity[at]:,.0f}",
            catalogue.ids[at],
            *catalogue.titles[at : at + 1],
        )
        for at, similarity in nearest
    ]
    header = ("similarity", "ratings", catalogue.column, *["title"] * bool(catalogue.titles))
    yield from aligned([header, *rows], left=len(header) - 2)


def _choice_expert_lines(model: Model, choices: Choices) -> Iterator[str]:
    if choices.experts:
        yield "Groups that choose differently, and what each chooses most unusually often:"
        for expert in choices.experts:
            best = expert.products[np.argsort(-expert.lifts, kind="stable")[:_EXAMPLES]]
            titles = "; ".join(model.catalogue.title(at) for at in best.tolist())
            when = model.document.describe(expert.when)
            yield f"  {when} ({expert.customers:,} customers): {titles}"
        yield ""
    if (words := choices.vocabulary) and (effects := words.effects.reshape(-1, 2)[:, 0]).any():
        order = np.argsort(-effects, kind="stable").tolist()
        for verb, terms in ("well", order[:_NEIGHBOURS]), ("poorly", order[::-1][:_NEIGHBOURS]):
            listed = "; ".join(words.terms[at] for at in terms)
            yield f"A new product is expected to sell {verb} with: {listed}"
        yield ""


def expert_lines(model: Model) -> Iterator[str]:
    document = model.document
    if document.choices:
        yield from _choice_expert_lines(model, document.choices)
    if not document.ratings.labels:
        return
    total = f"{document.training.rows:,}" if document.training else ""
    everyone = (f"{rate:.0%}" for rate in document.ratings.base_rates)
    rows: list[Sequence[object]] = [
        ("expert", "rows", *document.ratings.labels, "strength", "favours", "when"),
        ("", total, *everyone, "", "", "everyone"),
    ]
    for listed in model.experts():
        expert, bar = listed.expert, "#" * math.ceil(listed.strength * _BAR_WIDTH)
        beliefs = (f"{belief:.0%}" for belief in expert.beliefs)
        rows.append((expert.id, f"{expert.rows:,}", *beliefs, bar, listed.favours, listed.when))
    yield "Each expert is a rule about a group of past customers. The table shows its rated rows,"
    yield "the ratings in them, and how strongly the rule moves a prediction. Strongest first."
    yield ""
    yield from aligned(rows, left=3)
