import math

import pytest

from needrate.common.errors import NeedrateError
from needrate.common.kinds import KINDS
from needrate.tables.amounts import amounts_of
from needrate.tables.log_rows import LogRows
from needrate.tables.table import ORIGIN, Table


def table(text, source="export.csv"):
    header, *rows = (line.split(",") for line in text.split())
    return Table.from_columns(source, zip(header, zip(*rows, strict=True), strict=True))


def kinds(rows):
    return " ".join([*KINDS, "-"][kind] for kind in rows.kinds)


def test_kinds_are_read_in_other_peoples_words_and_an_empty_one_is_a_purchase():
    given = table("Event,n view_item,1 addToCart,1 ,1 begin_checkout,1 Liked,1 refund,1")
    rows = LogRows.of(given, kind="event", kind_means={"liked": "cart"})
    assert kinds(rows) == "view cart purchase - cart return"
    assert rows.notes == [
        'rows of a kind that counts for nothing are left out: "begin_checkout" (1)'
    ]


def test_unknown_kinds_are_listed_with_their_counts_and_the_option_that_maps_them():
    with pytest.raises(NeedrateError, match=r'"saved" \(2\), "asked" \(1\).*means saved=view'):
        LogRows.of(table("kind asked saved view saved"), kind="kind")


def test_a_negative_amount_is_a_return_and_a_line_that_sold_nothing_is_left_out():
    given = table("who,n,each a,2,1.5 a,-2,1.5 a,0,1.5 a,1,0 ,-9,0 ,1,2 a,,3 a,1,-4")
    rows = LogRows.of(given, customer="who", quantity="n", price="each")
    assert kinds(rows) == "purchase return - purchase - purchase purchase return"
    assert rows.values.tolist() == [3, 3, 0, 0, 0, 2, 3, 4]
    assert [note.rpartition(": ")[2] for note in rows.notes] == ["1"] * 4


def test_amounts_change_no_view_and_no_review():
    given = table("kind,n,stars view,0, view,-1, ,0,5")
    assert kinds(LogRows.of(given, kind="kind", quantity="n", rating="stars")) == (
        "view view purchase"
    )


def test_rows_that_name_no_kind_take_their_tables_name_and_a_note_says_so():
    names = "x/views.csv", "browsing.csv", "saved.csv", "returns.csv", "returns.csv"
    given = Table("all", {ORIGIN: list(names), "stars": ["", "", "", "", "1"]})
    rows = LogRows.of(given, kind_means={"saved.csv": "cart"}, rating="stars")
    assert kinds(rows) == "view purchase cart return purchase"
    assert rows.notes[0] == "x/views.csv: rows that name no kind are views: 1"
    assert "--kind-means browsing.csv=view" in rows.notes[1]
    assert kinds(LogRows.of(table("n 1", "Views.csv"))) == "view"


@pytest.mark.parametrize(
    ("cells", "amounts"),
    [
        (["£2.55", "£1,234.50", "-£3", "£-4"], [2.55, 1234.5, -3, -4]),
        (["2,55 €", "1.234,50 €", "1.234 €"], [2.55, 1234.5, 1234]),
        (["USD 5", "R$ 7", "(8.25)", "9.50-"], [5, 7, -8.25, -9.5]),
    ],
)
def test_money_is_read_with_its_currency(cells, amounts):
    *read, empty = amounts_of(Table("t", {"total": [*cells, ""]}), "total")
    assert read == amounts and math.isnan(empty)


def test_an_amount_that_is_no_number_is_an_error_that_names_its_row():
    with pytest.raises(NeedrateError, match='"n", row 2 of the data: "two" is not a number'):
        LogRows.of(table("n 1 two"), quantity="n")
