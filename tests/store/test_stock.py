import pytest

from needrate.store.attributes import AttributeReader, BadAttribute
from needrate.store.facts import Fact
from needrate.store.records import settled
from needrate.store.stock import listing_of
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


def test_an_unknown_word_for_stock_is_refused_but_a_papers_stock_is_an_attribute():
    reader = AttributeReader(books.model().document, of_products=True)
    assert is_on_sale(reader.read({"stock": "glossy", "quantity": "500 ml"}))
    with pytest.raises(BadAttribute, match='"stock_status" is "ausverkauft"; give true, false'):
        reader.read({"stock_status": "ausverkauft"})
