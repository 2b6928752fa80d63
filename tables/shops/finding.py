"""Finds the product of each line, where its id is a variant's, is missing, or has since changed."""

import html
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from needrate.common.lookup import UNKNOWN
from needrate.common.stock import AVAILABLE
from needrate.common.values import Names, fold
from needrate.tables.charges import is_charge
from needrate.tables.numbering import Ids, match_ids
from needrate.tables.table import Table
from needrate.tables.usual import commonest_cells

from .orders import is_of_platform
from .roles import TITLE, first_named, line_title, named

_OTHER_IDS = "(line)?items(product|variant|variation)id|(line)?items(variant)?sku|productid"


@dataclass(frozen=True)
class Products:
    """Those of a product table, or of a model."""

    ids: Sequence[str] = ()
    titles: Sequence[str] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)

    def by_title(self) -> dict[str, str]:
        """Without a title that several have."""
        pairs = [(fold(title), name) for title, name in zip(self.titles, self.ids, strict=False)]
        uses = Counter(title for title, _ in pairs)
        return {title: name for title, name in pairs if title and uses[title] == 1}


def with_products_found(log: Table, column: str, known: Products) -> Table:
    """On a platform, a line that its id does not settle goes by its other ids, or by its title."""
    given, title = log.columns.get(column, [""] * len(log)), line_title(log)
    if not is_of_platform(log):
        is_aliased = column in log.columns and known.aliases
        return log.changed({column: [*map(known.aliases.get, given, given)]}) if is_aliased else log
    by_id, by_title = {**known.aliases, **{name: name for name in known.ids}}, known.by_title()
    by_id |= dict(match_ids(list(set(given) - by_id.keys()), list(known.ids))[1])
    titles = log.columns[title] if title else [""] * len(log)
    others = [log.columns[name] for name in named(log, _OTHER_IDS)]

    def guesses(row: int) -> Iterator[str | None]:
        yield by_title.get(text := fold(html.unescape(titles[row])))
        yield by_title.get(text.rpartition(" - ")[0])
        yield from (by_id.get(cells[row]) for cells in others)

    cells, found, lost = list(map(by_id.get, given)), 0, list[str]()
    for row in [row for row, cell in enumerate(cells) if not cell]:
        cells[row] = next(filter(None, guesses(row)), None)
        found += bool(cells[row])
        if not cells[row] and given[row] != "0":  # WooCommerce's for no id.
            cells[row] = given[row]
        if not cells[row] and titles[row] and not is_charge(titles[row]):
            lost.append(titles[row])
    if column not in log.columns and not found:
        return log
    notes = [f"lines whose product is found by its title or another id: {found:,}"] * bool(found)
    notes += [
        f'warning: lines with no id, such as "{example:.100}", are left out: {len(lost):,}. Only a'
        " --product-table in which one product has that title would find them"
        for example in lost[:1]
    ]
    return log.changed({column: [cell or "" for cell in cells]}, *notes)


def with_former_products(products: Table, logs: Sequence[Table], name: str) -> Table:
    """A platform's table is the whole range. So what only the orders have is no longer on sale."""
    key, title, former = products.name_of(name), first_named(products, TITLE), dict[str, str]()
    for log in logs:
        if column := Names(log.columns).find(name):
            ids = Ids.of(log.columns[column])
            rows = match_ids(ids.ids, products.columns[key])[0]
            if (rows != UNKNOWN).any():
                titles = _titles(log, ids, line_title(log))
                titled = zip(ids.ids, titles, rows.tolist(), strict=True)
                former |= {one: text for one, text, row in titled if row == UNKNOWN}
    if not (former := {one: text for one, text in former.items() if not is_charge(text or one)}):
        return products
    added = {key: list(former), title: list(former.values()), AVAILABLE: ["false"] * len(former)}
    columns = {AVAILABLE: [""] * len(products)} | products.columns
    whole = {name: cells + added.get(name, [""] * len(former)) for name, cells in columns.items()}
    return products.changed(whole, f"products that only the orders have: {len(former):,}")


def with_twins_merged(logs: list[Table], name: str, trained: Products | None) -> list[Table]:
    """Ids such as 85123A and 85123a are one product's if they have one title."""
    merged = []
    for log in logs:
        column = Names(log.columns).find(name)
        distinct = set(log.columns[column]) if column else set()
        if column and len(set(map(_letters, distinct))) < len(distinct):
            spellings = _twins(log, column, set(trained.ids if trained else ()))
            note = f"ids with the same letters and one title are one: {len(spellings):,}"
            cells = list(map(spellings.get, log.columns[column], log.columns[column]))
            log = log.changed({column: cells}, note) if spellings else log
        merged.append(log)
    return merged


def _letters(name: str) -> str:
    """Whatever their case and width, and however their accents are encoded."""
    return unicodedata.normalize("NFKC", name).casefold()


def _twins(log: Table, column: str, preferred: set[str]) -> dict[str, str]:
    ids, uses = Ids.of(log.columns[column]), Counter(log.columns[column])
    alike = defaultdict[tuple[str, str], list[str]](list)
    described = line_title(log) or first_named(log, "title|description")
    for name, title in zip(ids.ids, _titles(log, ids, described), strict=True):
        if title:
            alike[_letters(name), fold(title)].append(name)
    spellings: dict[str, str] = {}
    for names in alike.values():
        best = max(names, key=lambda name: (name in preferred, uses[name]))
        spellings |= {name: best for name in names if name != best and name not in preferred}
    return spellings


def _titles(log: Table, ids: Ids, column: str | None) -> list[str]:
    if column:
        return commonest_cells(log.columns[column], ids.rows, len(ids.ids))
    return [""] * len(ids.ids)
