"""Puts what a method learned into a model document."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from needrate.common.errors import NeedrateError
from needrate.common.lookup import UNKNOWN
from needrate.models.attributes import Attribute, Number
from needrate.models.document import MAX_EXPERTS, Document, ProductTable
from needrate.models.experts.expert import Condition, Expert, condition_allowing
from needrate.models.experts.matching import Clause

from .dataset.catalogue_builder import Catalogue
from .dataset.cells import shares_of
from .dataset.examples import Examples
from .dataset.preparation import Prepared
from .experts.learned import Learned
from .settings import Settings


def assemble(
    learned: Learned,
    examples: Examples,
    prepared: Prepared,
    settings: Settings,
) -> Document:
    if len(learned.experts) > MAX_EXPERTS:
        raise NeedrateError(
            f"training found {len(learned.experts):,} experts, and a model may have"
            f" {MAX_EXPERTS:,}; set --max-experts, or raise --min-support"
        )

    @cache
    def condition(clause: Clause) -> tuple[str, Condition]:
        attribute = examples.attributes[clause[0]]
        return attribute.name, condition_allowing(attribute, clause[1])

    return Document(
        method=settings.method,
        ratings=prepared.scale.model_copy(update={"base_rates": shares_of(examples.base_rates())}),
        customer_column=settings.customer,
        time_column=settings.time,
        log_columns=settings.log_columns(),
        recommend_at=settings.recommend_at,
        ask=prepared.ask,
        attributes=_with_fewer_cuts(examples.attributes, learned)
        if settings.method == "fitted"
        else examples.attributes,
        products=_products(examples, prepared.catalogue) if prepared.catalogue else None,
        catch_all=learned.catch_all and tuple(map(_rounded, learned.catch_all)),
        experts=tuple(
            Expert(
                id=number,
                when=dict(map(condition, expert.precondition)),
                beliefs=tuple(map(_rounded, expert.beliefs)),
                weight=_rounded(expert.weight),
                rows=expert.rows,
            )
            for number, expert in enumerate(learned.experts, 1)
        ),
    )


def _with_fewer_cuts(attributes: Sequence[Attribute], learned: Learned) -> tuple[Attribute, ...]:
    """Of the many cuts that were searched, keep those that experts use, and the deciles."""
    used: dict[int, set[int]] = defaultdict(set)
    for expert in learned.experts:
        for position, levels in expert.precondition:
            used[position] |= {min(levels) - 1, max(levels)}

    def coarser(position: int, number: Number) -> Number:
        tenths = np.searchsorted(np.cumsum(number.shares), np.arange(1, 10) / 10).tolist()
        ends = sorted({*tenths, *used[position]} & set(range(len(number.cuts))))
        shares = np.add.reduceat(number.shares, [0, *(end + 1 for end in ends)])
        cuts = tuple(number.cuts[end] for end in ends)
        return Number(name=number.name, cuts=cuts, shares=shares_of(shares))

    return tuple(
        coarser(position, attribute) if isinstance(attribute, Number) else attribute
        for position, attribute in enumerate(attributes)
    )


def _products(examples: Examples, catalogue: Catalogue) -> ProductTable:
    named = examples.products != UNKNOWN
    counts = np.zeros((len(catalogue.ids), examples.rating_count), np.int32)
    np.add.at(counts, (examples.products[named], examples.ratings[named]), 1)
    return ProductTable(
        column=catalogue.column,
        ids=tuple(catalogue.ids),
        titles=tuple(catalogue.titles),
        title_column=catalogue.title_column,
        columns={name: tuple(cells) for name, cells in catalogue.columns.items()},
        parent_column=catalogue.parent_column,
        aliases=tuple(catalogue.aliases),
        aliased=tuple(catalogue.aliases.values()),
        off_sale=tuple(catalogue.off_sale),
        rating_counts=counts,
    )


def _rounded(number: float) -> float:
    return float(f"{number:.6g}")
