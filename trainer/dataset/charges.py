"""Finds the lines of an export that are no products, such as postage, fees and discounts."""

import re

import numpy as np

from needrate.common.arrays import Flags
from needrate.common.kinds import PURCHASE
from needrate.common.lookup import UNKNOWN
from needrate.common.values import Names, fold
from needrate.tables.numbering import Ids, match_ids
from needrate.tables.table import Table

from .lines import Lines
from .usual import commonest_cells, names_product_text

_CHARGE = re.compile(
    "postage|shipping|carriage|delivery|freight|handling|fees?|(sur)?charges?|commission|discounts?"
    "|tax(es)?|vat|gst|gratuity|rounding|adjust(ments?)?|debts?|refunds?"
)
_QUALIFIER = re.compile(
    "and|bad|bank|card|cash|costs?|courier|customs|day|domestic|express|extra|flat|free|import"
    "|insurance|international|late|local|manual|next|on|order|overnight|packaging|packing|payment"
    "|price|priority|processing|protection|rate|sales|same|service|staff|standard|transaction"
)
# Beside another word these may be products: an owner's manual, or perfume samples.
_ALONE = ("manual", "samples", "misc", "miscellaneous", "tip", "custom amount")
# These are charges whoever's name comes before them.
_AFTER_A_NAME = re.compile(r"(?!the |no )\w+ (postage|fees?|surcharge|commission)")
_MOST_LISTED = 20


def is_charge(title: str) -> bool:
    """Only if the whole title says so.

    >>> [is_charge(title) for title in ("Next-day delivery", "PayPal fee", "Baby carriage")]
    [True, True, False]
    """
    words = re.findall(r"[^\W\d_]+", fold(title))
    others = [word for word in words if not _QUALIFIER.fullmatch(word)]
    return (
        " ".join(words) in _ALONE
        or bool(_AFTER_A_NAME.fullmatch(" ".join(words)))
        or (bool(others) and all(map(_CHARGE.fullmatch, others)))
    )


def charge_rows(
    lines: Lines, column: str, products: Ids, listed: Table | None, notes: list[str]
) -> Flags:
    """What was rated or viewed, or is `listed` in the product table, is a product."""
    # A bare "name" may be the customer's.
    texts = (name for name in lines.table.columns if fold(name) != "name" and name != column)
    titles = [""] * len(products.ids)
    if described := next(filter(names_product_text, texts), None):
        counted = np.where(lines.counts, products.rows, UNKNOWN)
        titles = commonest_cells(lines.table.columns[described], counted, len(titles))
    may_be = np.zeros(len(titles) + 1, bool)
    may_be[products.rows[lines.counts]] = True
    may_be[products.rows[lines.is_rated | (lines.counts & (lines.kinds < PURCHASE))]] = False
    found = [
        at for at, name in enumerate(products.ids) if may_be[at] and is_charge(titles[at] or name)
    ]
    if found and listed and (key := Names(listed.columns).find(column)):
        rows = match_ids([products.ids[at] for at in found], listed.columns[key])[0]
        found = [at for at, row in zip(found, rows, strict=True) if row == UNKNOWN]
    is_left_out = np.isin(products.rows, found) & lines.counts
    if is_left_out.any():
        names = [f'"{products.ids[at]}"' + f" ({titles[at]})" * bool(titles[at]) for at in found]
        more = f" and {len(found) - _MOST_LISTED:,} more" * (len(found) > _MOST_LISTED)
        notes.append(
            f"rows that seem to be charges, and no products, are left out: {is_left_out.sum():,},"
            f" of {', '.join(names[:_MOST_LISTED])}{more}. To keep one, list it in a"
            " --product-table"
        )
    return is_left_out
