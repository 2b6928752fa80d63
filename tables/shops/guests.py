"""Finds an id that stands for all guests, such as WooCommerce's customer 0."""

import re
from collections import Counter
from itertools import compress

from needrate.common.values import NULLS, bare
from needrate.tables.table import Table, masked

_PLACEHOLDER = re.compile(
    r"0+|9{3,}|(customer|user|c)?(guest|gast|anon(ymous)?|unknown|walkin|none|na|pos|cash)"
    r"(customer|user|sale|checkout)?0*"
)
_PLACEHOLDERS_MAILBOX = re.compile(r"(guest|anonymous|no-?(reply|e?mail)|pos|walk-?in)@.*")
_FEWEST_ROWS, _FEWEST_OTHERS = 20, 5
_PLACEHOLDERS_LEAD, _ANY_LEAD, _ANY_SHARE = 2, 5, 0.25
_FLOOD_ROWS = 1000
"""An ordinary id with more may be a script's. Training then leaves it out whole."""


def without_guest_id(table: Table, customer: str, product: str, is_sure: bool) -> Table:
    """`is_sure` says that 0 is nobody's id here, as on the platforms."""
    cells = table.columns[customer]
    counts = Counter(cells)
    for gap in "", *NULLS:
        counts.pop(gap, None)
    ordinary = [count for name, count in counts.most_common(100) if not _is_placeholder(name)]

    def is_for_guests(name: str, count: int) -> bool:
        if is_sure and name == "0":
            return True
        if count < _FEWEST_ROWS or len(ordinary) < _FEWEST_OTHERS:
            return False
        if _is_placeholder(name):
            return count >= _PLACEHOLDERS_LEAD * ordinary[2]
        if not max(_ANY_LEAD * ordinary[1], _ANY_SHARE * counts.total()) <= count <= _FLOOD_ROWS:
            return False
        theirs = Counter(compress(table.columns[product], map(name.__eq__, cells)))
        return 4 * max(theirs.values()) < count  # Many guests don't all choose one product.

    for name, count in (dict(counts.most_common(100)) | {"0": counts["0"]}).items():
        if count and is_for_guests(name, count):
            # Notes stay in the model, which holds nobody's id.
            shown = name if _is_placeholder(name) or name.isdigit() else masked(name)
            table = table.changed(
                {customer: ["" if cell == name else cell for cell in table.columns[customer]]},
                f'warning: the "{customer}" "{shown}" has {count:,} of {len(cells):,} rows, so it'
                " is taken to stand for all guests, and its rows are kept as theirs",
            )
    return table


def _is_placeholder(name: str) -> bool:
    return bool(
        name in ("-1", "-", "?")
        or _PLACEHOLDER.fullmatch(bare(name))
        or _PLACEHOLDERS_MAILBOX.fullmatch(name.lower())
    )
