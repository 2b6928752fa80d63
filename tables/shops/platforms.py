"""How each platform's export of products marks variants, stock and what is not for sale."""

import html
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from itertools import takewhile

from needrate.common.stock import AVAILABLE, is_about_stock, says_on_sale
from needrate.common.tags import tags_in
from needrate.common.values import FLAGS, as_number, bare, canonical, to_text
from needrate.tables.table import Table, cell_items, list_cell

from .roles import first_named, named

Row = dict[str, str]
"""Without its empty cells."""

STOCK = "stock"

_IS_PUBLISHED = "published(ononlinestore)?|productonline"
_STATE = "status|visibilityincatalog|catalogvisibility"
_WITHDRAWN = {"draft", "archived", "unlisted", "private", "pending", "trash", "hidden"}
_NOT_VISIBLE = "notvisibleindividually"
_SHOPIFYS_VARIANT = (
    r"variant.*|option\dvalue|sku|barcode|(compareat)?price|inventory.*|continueselling.*"
)
_TAGS = r"tags|categories|attribute\dvalues"
_PATHS = "producttype|(google)?productcategory"


@dataclass
class Family:
    """A product as a shopper sees it, and its sizes or colours."""

    name: str
    own: Row
    variants: list[Row] = field(default_factory=list)


@dataclass(frozen=True)
class Range:
    """All that a shop sells."""

    families: list[Family]
    parent_column: str
    id_columns: list[str]
    lists: frozenset[str]


def range_of(table: Table, in_use: Collection[str]) -> Range | None:
    """None for a table that is no platform's. Stock and `available` have one spelling here."""
    read: Callable[[Table, list[Row]], tuple[list[Family], str]]
    if named(table, "(url)?handle") and named(table, "option1value|variants?(sku|price)|imagesrc"):
        read = _shopify
    elif named(table, "type") and named(
        table, "regularprice|visibilityincatalog|catalogvisibility"
    ):
        read = _woocommerce
    elif named(table, "sku") and named(table, "storeviewcode|configurablevariations|productonline"):
        read = _magento
    elif named(table, "itemgroupid") or len(named(table, "id|availability|(image)?link")) > 2:
        read = _merchant_feed
    else:
        return None
    table = _with_tags(table)
    families, parent = read(table, table.to_dicts())
    if read != _merchant_feed:  # Its `availability` is understood as it is.
        _settle_sale(table, families, in_use)
    ids = named(table, "(variants?)?sku", "(url)?handle", "(variants)?id|product")
    return Range(families, parent, ids, table.lists)


def _shopify(table: Table, rows: list[Row]) -> tuple[list[Family], str]:
    """A product's first row is its first variant too. Its further images have rows of their own."""
    handle, of_variants = named(table, "(url)?handle")[0], set(named(table, _SHOPIFYS_VARIANT))
    signs = set(named(table, r"option\dvalue|(variants?)?(sku|price|id)")) & of_variants
    options, title = named(table, r"option\dvalue|variantstitle"), first_named(table, "title") or ""
    families: dict[str, Family] = {}
    for row in rows:
        if not (name := row.get(handle)):
            continue
        own = {column: cell for column, cell in row.items() if column not in of_variants}
        family = families.setdefault(name, Family(name, own))
        if not signs.isdisjoint(row):
            family.variants.append({column: row[column] for column in row if column in of_variants})
            # As its orders call it.
            words = " / ".join(row[column] for column in options if column in row)
            if title in family.own and words not in ("", "Default Title"):
                family.variants[-1][title] = f"{family.own[title]} - {words}"
    return list(families.values()), handle


def _woocommerce(table: Table, rows: list[Row]) -> tuple[list[Family], str]:
    """A variation's `Parent` is a SKU, or an id as in `id:100`."""
    number, sku, parent = (first_named(table, name) or "" for name in ("id", "sku", "parent(id)?"))
    by_name = {row[sku]: row for row in rows if sku in row}
    by_name |= {f"id:{row[number]}": row for row in rows if number in row}
    prefix = "id:" * (bare(parent) == "parentid")
    parents = [by_name.get(prefix + row.get(parent, "")) for row in rows]

    def name(row: Row) -> str:
        given = row.get(number, "")
        return row.get(sku) or "id:" * (given in by_name) + given

    for row in rows:
        row.update({title: html.unescape(row[title]) for title in row.keys() & {"Name", "name"}})
    families = _families(rows, parents, name)
    if "variations" in table.lists:  # Its API lists only their ids.
        for family in families:
            ids = cell_items(family.own.pop("variations", "[]"))
            family.variants += [{number: name} for name in ids]
    return families, parent or "parent"


def _magento(table: Table, rows: list[Row]) -> tuple[list[Family], str]:
    """A row for a store view repeats its product, in another language."""
    sku, view = table.name_of("sku"), first_named(table, "storeviewcode")
    listed = first_named(table, "configurablevariations") or "configurable_variations"
    by_sku: dict[str, Row] = {}
    for row in rows:
        if sku in row and (row[sku] not in by_sku or view not in row):
            by_sku[row[sku]] = row
    parents = {
        child: row
        for row in by_sku.values()
        for child in re.findall(r"(?:^|[|,])sku=([^,|]+)", row.pop(listed, ""))
    }
    rows = list(by_sku.values())
    return _families(rows, [parents.get(row[sku]) for row in rows], lambda row: row[sku]), listed


def _merchant_feed(table: Table, rows: list[Row]) -> tuple[list[Family], str]:
    """It has no row for the product, so that has the words with which all its titles begin."""
    group = first_named(table, "itemgroupid") or "item_group_id"
    title = first_named(table, "title") or ""
    groups = defaultdict[str, list[Row]](list)
    for row in rows:
        if group in row:
            groups[row[group]].append(row)
    families = [Family("", row) for row in rows if group not in row]
    for name, variants in groups.items():
        places = zip(*(row.get(title, "").split() for row in variants), strict=False)
        shared = " ".join(word for word, *_ in takewhile(lambda words: len({*words}) == 1, places))
        own = {title: shared} if (shared := shared.rstrip(" -–,/(|:")) else {}
        families.append(Family(name, own, variants))
    return families, group


def _families(
    rows: list[Row], parents: list[Row | None], name: Callable[[Row], str]
) -> list[Family]:
    pairs = list(zip(rows, parents, strict=True))
    families = {id(row): Family(name(row), row) for row, parent in pairs if parent is None}
    for row, parent in pairs:
        if parent is not None:
            families.setdefault(id(parent), Family(name(parent), parent)).variants.append(row)
    return list(families.values())


def _with_tags(table: Table) -> Table:
    """A category such as `Kitchen > Mugs` counts at each of its levels too."""

    def tags(cell: str, name: str) -> str:
        paths = tags_in([cell] if name in single else cell, ",") or []
        mark = ">" if ">" in html.unescape(cell) else "/" * (name == "categories")
        levels = [level.strip() for path in paths for level in (path.split(mark) if mark else ())]
        return cell and list_cell(dict.fromkeys([*paths, *levels]))

    single = [name for name in named(table, _PATHS) if ">" in "".join(table.columns[name])]
    columns = {
        name: [list_cell(one.get("name") for one in some) for some in objects]
        for name, objects in table.nested.items()
        if re.fullmatch(_TAGS, name)
    }
    for name in *named(table, _TAGS), *single:
        columns[name] = [tags(cell, name) for cell in table.columns[name]]
    return table.changed(columns).with_lists(columns)


def _settle_sale(table: Table, families: list[Family], in_use: Collection[str]) -> None:
    """`stock` is empty for what sells without being counted, such as a backorder."""
    count = first_named(table, "(variants?)?inventory(qty|quantity)|stock(quantity)?|qty")
    flag = first_named(table, "(is)?instock|stockstatus")
    tracker = first_named(table, "(variants?)?inventory(tracker|management)")
    policy = first_named(table, "(variants?)?inventorypolicy|continuesellingwhenoutofstock")
    published, states = named(table, _IS_PUBLISHED), named(table, _STATE)
    visibility = first_named(table, "visibility")
    replaced = {name for name in table.columns if is_about_stock(name) or name in (count, flag)}
    replaced.difference_update(in_use)

    def stock(row: Mapping[str, str]) -> str:
        units, said = as_number(row.get(count or "")), says_on_sale(STOCK, row.get(flag or ""))
        goes_on = canonical(row.get(policy or ""))
        if said is False:
            return "0"
        if goes_on == "continue" or FLAGS.get(goes_on) or (tracker and tracker not in row):
            said = True
        return "" if said and not units > 0 else to_text(max(units, 0))

    def is_withdrawn(row: Mapping[str, str]) -> bool:
        marks = (canonical(row[name]) for name in published if name in row)
        is_published = all(FLAGS.get(mark) or as_number(mark) == 1 for mark in marks)
        return not is_published or any(canonical(row.get(name)) in _WITHDRAWN for name in states)

    for family in families:
        is_hidden = is_withdrawn(family.own) or bare(family.own.get(visibility or "", "")) == (
            _NOT_VISIBLE
        )
        for row in family.own, *family.variants:
            said = {STOCK: stock(row), AVAILABLE: to_text(not (is_hidden or is_withdrawn(row)))}
            if row is not family.own and len(row) == 1:  # Nothing but its id is known.
                said = {name: family.own.get(name, "") for name in said}
            for name in replaced:
                row.pop(name, None)
            row.update({name: cell for name, cell in said.items() if cell})
