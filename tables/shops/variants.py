"""Makes a table of a platform's products, with a row for each product or for each variant."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

from needrate.common.prices import names_a_price
from needrate.common.stock import is_about_stock, is_on_offer
from needrate.common.values import as_number, bare
from needrate.tables.table import Table, list_cell

from .platforms import Family, Range, Row

_OPTION = re.compile(r"option\dvalue|variantsoption\d|colou?r|size|material|pattern")


def folded(table: Table, found: Range, key: str, in_use: Collection[str]) -> Table:
    """A variant's id becomes another name for its product."""
    has_variants = any(len(family.variants) > 1 for family in found.families)
    rows, names = [], []
    for family in found.families:
        row = _with_best_variant(family, found.id_columns)
        only = family.variants[0].get(key) if family.variants and not has_variants else None
        row[key] = family.own.get(key) or only or family.name
        rows.append(row)
        members = family.own, *family.variants
        names += [(name, row[key]) for member in members for name in _ids(member, found, key)]
    options = [name for name in table.columns if _OPTION.fullmatch(bare(name))] * has_variants
    for family, row in zip(found.families, rows, strict=True):
        for name in options:
            values = dict.fromkeys(member.get(name) for member in (family.own, *family.variants))
            row[name] = list_cell(values) if any(values) else ""
    made = _table(table, found, rows, key, names, in_use).with_lists(options)
    count = sum(len(family.variants) for family in found.families)
    note = (
        f"{count:,} variants fold into their products; to list variants, add --parent"
        f' "{found.parent_column}"'
    )
    return made.changed({}, *[note] * has_variants)


def apart(table: Table, found: Range, key: str, in_use: Collection[str]) -> Table:
    """A variant takes what it lacks from its product, whose id stands for its first variant."""
    rows, names = [], []
    for family in found.families:
        shared = {
            name: cell
            for name, cell in family.own.items()
            if name not in found.id_columns and not is_about_stock(name)
        }
        variants = [shared | variant for variant in family.variants] or [dict(family.own)]
        for at, row in enumerate(variants):
            if any(row.get(key) == earlier[key] for earlier in variants[:at]):
                del row[key]  # Sizes may share a SKU, which then stands for the first.
            row.setdefault(key, next(_ids(row, found, key), family.name + f"-{at + 1}" * bool(at)))
            names += [(name, row[key]) for name in _ids(row, found, key)]
            row[found.parent_column] = family.own.get(key) or family.name
        names += [(name, variants[0][key]) for name in {family.name, *_ids(family.own, found, key)}]
        rows += variants
    return _table(table, found, rows, key, names, [*in_use, found.parent_column])


def _with_best_variant(family: Family, id_columns: Collection[str]) -> Row:
    """The cheapest one that is on sale gives the product its price and its stock."""

    def rank(row: Row) -> tuple[bool, float]:
        prices = (as_number(cell) for name, cell in row.items() if names_a_price(name))
        return not is_on_offer(row, True), next((p for p in prices if p == p), math.inf)

    if not family.variants:
        return dict(family.own)
    best = min(family.variants, key=rank)
    own = {name: cell for name, cell in family.own.items() if not is_about_stock(name)}
    prices = {name: cell for name, cell in best.items() if names_a_price(name)}
    return {name: cell for name, cell in best.items() if name not in id_columns} | own | prices


def _ids(row: Row, found: Range, key: str) -> Iterator[str]:
    return (row[name] for name in dict.fromkeys([key, *found.id_columns]) if name in row)


def _table(
    table: Table,
    found: Range,
    rows: list[Row],
    key: str,
    names: list[tuple[str, str]],
    in_use: Collection[str],
) -> Table:
    """`names` pair each id of the export with its row's. One that fits two rows names neither."""
    filled = {name for row in rows for name, cell in row.items() if cell}
    filled -= {*found.id_columns, found.parent_column}
    order = dict.fromkeys([key, *table.columns, *sorted({*filled, found.parent_column})])
    columns = {
        name: [row.get(name, "") for row in rows]
        for name in order
        if name == key or name in filled or name in in_use
    }
    uses, own = Counter(name for name, _ in set(names)), set(columns[key])
    aliases = {name: meant for name, meant in names if name and uses[name] == 1 and name not in own}
    notes = tuple(note for note in table.notes if not note.startswith('"'))
    return replace(
        table, columns=columns, notes=notes, lists=found.lists & columns.keys(), aliases=aliases
    )
