"""The products that a model will know, and the columns that describe them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from needrate.models.attributes import UNKNOWN, Attribute, Category, Flags, Integers, Number, Tag
from needrate.models.document import MAX_CATALOGUE
from needrate.models.errors import NeedrateError
from needrate.models.tags import tags_in
from needrate.models.values import as_number, canonical

from .cells import Cells, shares_of
from .sources import Sources

MOST_PRODUCTS_IN_EXPERTS = 10_000

# A column counts as fixed only if the probability that it looks so by accident is below this.
_BY_CHANCE = 0.01
_NEARLY_FIXED = 0.4


@dataclass
class Catalogue:
    column: str
    ids: list[str]
    rows: Integers
    """By rating, its product's position, or UNKNOWN."""
    is_declared: bool
    """Whether it comes from a product table."""
    columns: dict[str, list[str]] = field(default_factory=dict)
    titles: list[str] = field(default_factory=list)

    def id_attribute(self) -> tuple[Category, Integers]:
        """The most rated products as a category, and each rating's level in it."""
        counts = np.bincount(self.rows + 1, minlength=len(self.ids) + 1)[1:]
        commonest = np.argsort(-counts, kind="stable")[:MOST_PRODUCTS_IN_EXPERTS]
        kept = np.sort(commonest[counts[commonest] > 0])
        levels = np.full(len(self.ids) + 1, UNKNOWN)
        levels[kept] = np.arange(len(kept))
        values = tuple(self.ids[at] for at in kept.tolist())
        return Category(name=self.column, values=values, shares=shares_of(counts[kept])), levels[
            self.rows
        ]


def catalogue_of(sources: Sources, column: str) -> Catalogue:
    """The product table's products, and any rated ones that it lacks."""
    table, rated = sources.product_table, sources.products.ids
    if table:
        rated = [
            name if row == UNKNOWN else table.ids[row]
            for name, row in zip(rated, table.rows.tolist(), strict=True)
        ]
    distinct = list({*rated, *(table.ids if table else ())})
    if not rated or len(distinct) > MAX_CATALOGUE:
        raise NeedrateError(
            f'{sources.source}: "{column}" names {len(distinct) if rated else 0:,} products, and a'
            f" model holds 1 to {MAX_CATALOGUE:,}; name another column, or train one model for each"
            " department"
        )
    ids = Cells(distinct, exact=True).values
    position = {name: at for at, name in enumerate(ids)}
    rows = np.array([*map(position.__getitem__, rated), UNKNOWN])[sources.products.rows]
    catalogue = Catalogue(column, ids, rows, is_declared=bool(table))
    if table:
        own = {name: row for row, name in enumerate(table.ids)}
        order = [own.get(name) for name in ids]
        for name, cells in table.table.columns.items():
            catalogue.columns[name] = ["" if row is None else cells[row] for row in order]
    return catalogue


def fixed_values(
    attributes: Sequence[Attribute], cells: list[str], known: Flags, products: Integers
) -> tuple[dict[int, str], int]:
    """Each product's commonest value in a column, and how many products have another too.

    There are no values if the column does not follow the product.
    """
    first = attributes[0]

    def meaning(cell: str) -> object:
        if isinstance(first, Tag):
            return frozenset(map(canonical, tags_in(cell, first.separator) or ()))
        return as_number(cell) if isinstance(first, Number) else first.lookup[cell]

    pairs = Counter(
        (product, cell)
        for product, cell, is_known in zip(products.tolist(), cells, known.tolist(), strict=True)
        if product != UNKNOWN and is_known
    )
    meanings = {cell: meaning(cell) for cell in {cell for _, cell in pairs}}
    values: dict[int, str] = {}
    for (product, cell), _ in pairs.most_common():
        values.setdefault(product, cell)
    odd = Counter[int]()
    for (product, cell), count in pairs.items():
        odd[product] += count * (meanings[cell] != meanings[values[product]])
    two_rows_agree = math.prod(sum(share**2 for share in one.shares) for one in attributes)
    repeats, changes = pairs.total() - len(values), odd.total()
    if not changes:
        follows = repeats * math.log(max(two_rows_agree, 1e-300)) < math.log(_BY_CHANCE)
    else:
        # Beside the best guess that knows no product.
        commonest = max(Counter(meanings[cell] for _, cell in pairs.elements()).values())
        follows = changes < _NEARLY_FIXED * min(pairs.total() - commonest - len(values), repeats)
    return values if follows else {}, len(+odd)
