"""The products in a table, and the columns whose value is fixed for each."""

import math
from collections import Counter

from needrate.models.attributes import UNKNOWN, Attribute, Category, Integers, Number
from needrate.models.errors import NeedrateError
from needrate.models.values import as_number, canonical
from needrate.scoring.events import MAX_PRODUCTS
from needrate.trainer.tables.table import Table

from .columns import Cells

# A column counts as fixed only if the probability that it looks so by accident is below this.
_BY_CHANCE = 0.01


def product_attribute(table: Table, column: str) -> Category:
    cells = Cells(table.columns[column])
    if not 0 < len(cells.keys) <= MAX_PRODUCTS:
        raise NeedrateError(
            f'{table.source}: "{column}" names {len(cells.keys):,} products, and a model holds 1 to'
            f" {MAX_PRODUCTS:,}; name another column, or train one model for each department"
        )
    return cells.category(column)


def fixed_values(
    attribute: Attribute, cells: list[str], levels: Integers, products: Integers
) -> dict[int, str] | None:
    """Each product's one value in a column, by the product's level; None if any has two."""
    meaning = as_number if isinstance(attribute, Number) else canonical
    rows = Counter(
        (product, cell)
        for product, cell, level in zip(products.tolist(), cells, levels.tolist(), strict=True)
        if product != UNKNOWN and level != UNKNOWN
    )
    values: dict[int, str] = {}
    for product, cell in rows:
        if meaning(values.setdefault(product, cell)) != meaning(cell):
            return None
    two_rows_agree = sum(share**2 for share in attribute.shares)
    repeats = rows.total() - len(values)
    return values if repeats * math.log(two_rows_agree) < math.log(_BY_CHANCE) else None
