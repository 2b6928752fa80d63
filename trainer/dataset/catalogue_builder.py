"""The products that a model will know, and the columns that describe them."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np

from needrate.common.arrays import Integers
from needrate.common.errors import NeedrateError
from needrate.common.lookup import UNKNOWN
from needrate.common.stock import is_about_stock, says_on_sale
from needrate.common.tags import tags_in
from needrate.common.values import as_number, canonical
from needrate.models.attributes import Attribute, Category, Number, Tag
from needrate.models.document import MAX_CATALOGUE

from .cells import Cells, shares_of
from .sources import Sources

MOST_PRODUCTS_IN_EXPERTS = 10_000

# A column counts as fixed only if the probability that it looks so by accident is below this.
_BY_CHANCE = 0.01
_NEARLY_FIXED = 0.4
_MOST_UNLEARNED_BYTES = 64 << 20


@dataclass
class Catalogue:
    column: str
    ids: list[str]
    rows: Integers
    """By rating, its product's position, or UNKNOWN."""
    columns: dict[str, list[str]] = field(default_factory=dict)
    titles: list[str] = field(default_factory=list)
    title_column: str = ""
    parent_column: str | None = None
    aliases: Mapping[str, str] = field(default_factory=dict)
    off_sale: Sequence[str] = ()

    def as_column(self, values: Mapping[int, str]) -> list[str]:
        return [values.get(position, "") for position in range(len(self.ids))]

    def find_off_sale(self, ignored: Collection[str]) -> list[str]:
        """Gives a note. Call it while its only columns are the product table's."""
        names = [name for name in self.columns if is_about_stock(name) and name not in ignored]
        gone = {
            product
            for name in names
            for product, cell in zip(self.ids, self.columns[name], strict=True)
            if says_on_sale(name, cell) is False
        }
        self.off_sale, columns = sorted(gone), " and ".join(f'"{name}"' for name in names)
        note = f"products that are off sale by {columns}, and are in no list: {len(gone):,}"
        if 2 * len(gone) > len(self.ids):
            note = f"warning: {note}, of {len(self.ids):,}. If that is wrong, --ignore the column"
        return [note] if gone else []

    def drop_oversized(self, learned: Collection[str]) -> list[str]:
        """The largest columns that only `where` reads must make room. Gives a note on each."""
        sizes = {
            name: len(msgspec.json.encode(cells))
            for name, cells in self.columns.items()
            if name not in learned and name != self.parent_column
        }
        notes = []
        while sum(sizes.values()) > _MOST_UNLEARNED_BYTES:
            name = max(sizes, key=sizes.__getitem__)
            del sizes[name], self.columns[name]
            notes.append(
                f'warning: "{name}" is not kept for `where`, since columns that are not learned'
                f" from may take {_MOST_UNLEARNED_BYTES >> 20} MiB in all; shorten its cells"
            )
        return notes

    def id_attribute(self) -> tuple[Category, Integers]:
        """The most rated products as a category, and each rating's level in it."""
        counts = np.bincount(self.rows + 1, minlength=len(self.ids) + 1)[1:]
        commonest = np.argsort(-counts, kind="stable")[:MOST_PRODUCTS_IN_EXPERTS]
        kept = np.sort(commonest[counts[commonest] > 0])
        levels = np.full(len(self.ids) + 1, UNKNOWN)
        levels[kept] = np.arange(len(kept))
        values = tuple(self.ids[at] for at in kept.tolist())
        category = Category(name=self.column, values=values, shares=shares_of(counts[kept]))
        return category, levels[self.rows]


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
    catalogue = Catalogue(column, ids, rows)
    if table:
        catalogue.aliases = table.table.aliases
        row_of = {name: row for row, name in enumerate(table.ids)}
        order = [row_of.get(name) for name in ids]
        for name, cells in table.table.columns.items():
            catalogue.columns[name] = ["" if row is None else cells[row] for row in order]
    return catalogue


def fixed_values(
    attributes: Sequence[Attribute], cells: list[str], products: Integers
) -> tuple[dict[int, str], int, bool]:
    """Each product's commonest cell, how many products have another value too, and whether the
    column follows the product. One that is not learned from has no `attributes`.
    """
    first = attributes[0] if attributes else None

    def meaning(cell: str) -> object:
        if isinstance(first, Tag):
            return frozenset(map(canonical, tags_in(cell, first.separator) or ()))
        if isinstance(first, Number):
            return as_number(cell)
        return first.lookup[cell] if first else canonical(cell)

    pairs = Counter(zip(products.tolist(), cells, strict=True))
    meanings = {cell: meaning(cell) for cell in set(cells)}
    values: dict[int, str] = {}
    for (product, cell), _ in pairs.most_common():
        values.setdefault(product, cell)
    odd = Counter[int]()
    for (product, cell), count in pairs.items():
        odd[product] += count * (meanings[cell] != meanings[values[product]])
    uses = Counter(map(meanings.__getitem__, cells)).values()
    repeats, changes = len(cells) - len(values), odd.total()
    if len(uses) < 2:
        follows = not attributes
    elif not changes:
        two_rows_agree = sum((count / len(cells)) ** 2 for count in uses)
        follows = repeats * math.log(two_rows_agree) < math.log(_BY_CHANCE)
    else:
        # Beside the best guess that knows no product.
        follows = changes < _NEARLY_FIXED * min(len(cells) - max(uses) - len(values), repeats)
    return values, len(+odd), follows
