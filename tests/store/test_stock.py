import pytest

from needrate.store.attribute_reader import AttributeReader, BadAttribute
from needrate.store.facts import Fact
from needrate.store.products import listing_of
from needrate.store.records import settled
from support import books


def is_on_sale(*updates):
    facts = [
        Fact(1000, offset, "attribute", *named, 1)
        for offset, update in enumerate(updates)
        for named in update.items()
    ]
    return listing_of(settled(facts)[0]).available


@pytest.mark.parametrize(
    ("name", "sold_out", "in_stock"),
    [
        ("stock", 0, 5),
        ("Stock", "-1", "0.5"),
        ("qty", "0 pcs", "12 pcs"),
        ("inventory_quantity", 0.0, 3),
        ("inventory.quantity", 0, None),
        ("In stock?", "no", "1"),
        ("stock_status", "outofstock", "onbackorder"),
        ("availability", "https://schema.org/OutOfStock", "in_stock"),
        ("soldOut", True, False),
    ],
)
def test_a_shops_own_words_for_stock_are_understood(name, sold_out, in_stock):
    assert not is_on_sale({name: in_stock}, {name: sold_out})
    assert is_on_sale({name: sold_out}, {name: in_stock})


def test_available_overrules_earlier_stock_but_stock_undoes_no_withdrawal():
    assert is_on_sale({"stock": 0}, {"available": True})
    assert not is_on_sale({"available": True}, {"stock": 0})
    assert not is_on_sale({"available": True, "stock": 0})
    assert not is_on_sale({"available": False}, {"stock": 5})


def test_what_an_event_says_of_stock_counts_too():
    offers = [{"id": "b1", "stock": 0}, {"id": "new", "available": False}, {"id": "b2", "stock": 3}]
    (answer,) = books.model().predict([{"age": 30}], products=offers)
    first, *others = answer["predictions"]
    assert (first["product"], "available" in first) == ("b2", False)
    assert [(other["available"], other["decision"] == "recommend") for other in others] == [
        (False, False)
    ] * 2


def test_other_words_are_counted_and_do_not_cost_an_update_its_sell_out():
    reader = AttributeReader(books.model().document, of_products=True)
    assert is_on_sale(reader.read({"stock": "glossy"}))
    assert not is_on_sale(reader.read({"stock": 0, "availability": "Ships in 2 weeks"}))
    assert not is_on_sale(reader.read({"availability": "Temporarily out of stock"}))
    assert reader.unclear == 2
    with pytest.raises(BadAttribute, match='"available" is "maybe"; give true, false'):
        reader.read({"available": "maybe"})


def test_a_row_that_was_stored_with_debeziums_mark_is_off_sale_until_its_next_update():
    row = [Fact(10, 4, "attribute", *named) for named in {"__deleted": "true", "price": 3}.items()]
    assert not listing_of(settled(row)[0]).available
    assert listing_of(settled([*row, Fact(20, 5, "attribute", "price", 4, 1)])[0]).available
