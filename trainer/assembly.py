"""Puts what a method learned into a model document."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from needrate.models.attributes import UNKNOWN, Attribute, Category, Number
from needrate.models.document import MAX_EXPERTS, Document, Product, Products, Ratings
from needrate.models.errors import NeedrateError
from needrate.models.experts import Condition, Expert, condition_allowing
from needrate.models.matching import Clause

from .dataset.columns import shares_of
from .dataset.examples import Examples
from .dataset.preparation import Prepared
from .learned import Learned
from .settings import Settings

# A product's base rates are smoothed by this many imaginary rows at the overall base rates.
_PRIOR_ROWS = 10


def assemble(
    learned: Learned, examples: Examples, prepared: Prepared, settings: Settings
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
        ratings=Ratings(
            column=prepared.scale.name,
            labels=prepared.scale.values,
            base_rates=shares_of(examples.base_rates()),
            satisfied=prepared.satisfied,
        ),
        recommend_at=settings.recommend_at,
        ask=prepared.ask,
        attributes=_with_fewer_cuts(examples.attributes, learned)
        if settings.method == "fitted"
        else examples.attributes,
        products=_products(examples, prepared),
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


def _products(examples: Examples, prepared: Prepared) -> Products | None:
    if examples.product is None:
        return None
    column = examples.attributes[examples.product]
    assert isinstance(column, Category)
    products = examples.levels[:, examples.product]
    named = products != UNKNOWN
    counts = np.tile(_PRIOR_ROWS * examples.base_rates(), (len(column.values), 1))
    np.add.at(counts, (products[named], examples.ratings[named]), 1)
    fixed = prepared.fixed_values
    catalogue = {
        name: Product(
            base_rates=shares_of(counts[level]),
            fixed={key: values[level] for key, values in fixed.items() if level in values},
        )
        for level, name in enumerate(column.values)
    }
    return Products(column=column.name, fixed_columns=tuple(fixed), catalogue=catalogue)


def _rounded(number: float) -> float:
    return float(f"{number:.6g}")
