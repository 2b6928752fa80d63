"""Finds the lines of an export that are no products, such as postage, fees and discounts."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from needrate.common.arrays import Flags
from needrate.common.kinds import PURCHASE
from needrate.common.lookup import UNKNOWN
from needrate.common.values import fold

from .log_rows import LEFT_OUT
from .numbering import Ids, match_ids
from .table import Table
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
    table: Table,
    column: str,
    products: Ids,
    kinds: NDArray[np.int8],
    is_rated: Flags,
    listed: Sequence[str],
    notes: list[str],
) -> Flags:
    """What was rated or viewed, or is among the `listed` ids, is a product."""
    counts = kinds != LEFT_OUT
    # A bare "name" may be the customer's.
    texts = (name for name in table.columns if fold(name) != "name" and name != column)
    titles = [""] * len(products.ids)
    if described := next(filter(names_product_text, texts), None):
        counted = np.where(counts, products.rows, UNKNOWN)
        titles = commonest_cells(table.columns[described], counted, len(titles))
    may_be = np.zeros(len(titles) + 1, bool)
    may_be[products.rows[counts]] = True
    may_be[products.rows[is_rated | (counts & (kinds < PURCHASE))]] = False
    found = [
        at for at, name in enumerate(products.ids) if may_be[at] and is_charge(titles[at] or name)
    ]
    if found and listed:
        rows = match_ids([products.ids[at] for at in found], list(listed))[0]
        found = [at for at, row in zip(found, rows, strict=True) if row == UNKNOWN]
    is_left_out: Flags = np.isin(products.rows, found) & counts
    if is_left_out.any():
        names = [f'"{products.ids[at]}"' + f" ({titles[at]})" * bool(titles[at]) for at in found]
        more = f" and {len(found) - _MOST_LISTED:,} more" * (len(found) > _MOST_LISTED)
        notes.append(
            f"rows that seem to be charges, and no products, are left out: {is_left_out.sum():,},"
            f" of {', '.join(names[:_MOST_LISTED])}{more}. To keep one, list it in a"
            " --product-table"
        )
    return is_left_out
