import json

import pytest

from needrate.cli.event_files import read_events
from needrate.events.decoding.interaction_decoder import InteractionDecoder, raw_event
from needrate.events.decoding.mapping import FieldMapping
from needrate.events.interactions import Interaction


def decoded(labels=("1", "5"), fields=None, **event):
    content = json.dumps({"product": "B3", "event_id": "e-1"} | event).encode()
    decoder, mapping = InteractionDecoder(labels, {"Liked": "cart"}), FieldMapping(fields or {})
    return decoder.decode(raw_event(content, mapping), "c-1", 7, 2, mapping)


def briefly(**event):
    return [
        (read.kind, read.product, read.value) if isinstance(read, Interaction) else read.kind
        for read in decoded(**event)
    ]


def test_an_event_with_a_rating_and_a_value_is_a_rating_and_a_purchase():
    assert decoded(rating=5.0, value="9.5") == [
        Interaction("c-1", "B3", "rating", 7, 2, rating="5", event_id="e-1"),
        Interaction("c-1", "B3", "purchase", 7, 2, value=9.5, event_id="e-1"),
    ]


def test_a_bad_rating_does_not_cost_the_purchase_nor_a_bad_value_the_rating():
    assert [read.kind for read in decoded(rating=[5], value=0)] == ["InvalidEvent", "purchase"]
    assert [read.kind for read in decoded(rating=5, value="free")] == ["rating", "InvalidEvent"]


@pytest.mark.parametrize(
    ("event", "kind", "fingerprint"),
    [
        ({"rating": 5}, "rating", "650a7783023f908722500465"),
        ({"value": 9.5}, "purchase", "b383433c596ed3da92a295ed"),
        ({"value": -9.5}, "return", "b466133bbc707174fc95179a"),
    ],
)
def test_fingerprints_are_those_that_redis_and_the_folder_already_hold(event, kind, fingerprint):
    (interaction,) = decoded(**event)
    assert (interaction.kind, interaction.fingerprint) == (kind, fingerprint)


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ({"kind": "view_item", "value": 9}, [("view", "B3", None)]),
        ({"kind": "liked"}, [("cart", "B3", None)]),
        ({"order": 7}, [("purchase", "B3", None)]),
        ({"kind": "Order Refunded", "value": 9}, [("return", "B3", -9)]),
        ({"kind": "begin_checkout", "value": 9}, ["IgnoredKind"]),
        ({"kind": "veiw", "value": 9}, ["InvalidEvent"]),
        ({"kind": "view", "product": None}, ["InvalidEvent"]),
        ({"kind": "purchase", "order": {"id": 7}}, ["InvalidEvent"]),
        ({"kind": "Product Reviewed", "rating": 5}, [("rating", "B3", None)]),
        ({"kind": "book", "order": 7, "rating": 5}, [("rating", "B3", None)]),
    ],
)
def test_a_kind_says_what_the_customer_did(event, expected):
    assert briefly(**event) == expected


@pytest.mark.parametrize(
    ("products", "total", "values"),
    [
        (["a", 7.0], None, {"a": None, "7": None}),
        (["a", "b"], 9, {"a": 4.5, "b": 4.5}),
        ([{"product": "a", "value": 8}, {"sku": "b", "value": 4}], None, {"a": 8, "b": 4}),
        ([{"product": "a", "value": 8}, {"sku": "b", "value": 4}], 9, {"a": 6, "b": 3}),
        ([{"item_id": "a", "price": 2, "quantity": 3}, {"id": "a", "price": 1}], None, {"a": 7}),
    ],
)
def test_an_orders_money_counts_once(products, total, values):
    lines = decoded(product=None, order=7.0, products=products, value=total)
    assert {line.product: line.value for line in lines} == values
    assert {(line.kind, line.order) for line in lines} == {("purchase", "7")}


@pytest.mark.parametrize("products", [3, [{"name": "a"}], [{"product": "a", "value": "free"}]])
def test_products_that_cannot_be_read_are_refused(products):
    assert briefly(product=None, kind="purchase", products=products) == ["InvalidEvent"]


def test_a_mapped_purchase_may_use_the_names_for_other_things():
    others = {"kind": "book", "order": {"id": 1}, "products": 3, "activity": "run", "repeats": 2}
    for product in "B3", "":
        event = {"product": product, "paid": 9} | others
        assert briefly(fields={"value": ["paid"]}, **event) == [("purchase", product, 9)]
    assert briefly(fields={"kind": ["kind"]}, value=9, kind="book") == ["InvalidEvent"]


def test_to_a_model_without_a_scale_a_rating_is_one_purchase():
    for value in None, 9:
        (done,) = decoded(labels=(), rating=4, value=value)
        assert (done.kind, done.rating, done.value) == ("purchase", "4", value)


@pytest.mark.parametrize("fields", [None, {"customer_id": ["user"]}])
@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ({"order": "C1", "quantity": -1}, ("return", "B3", None)),
        ({"order": "C1", "quantity": "-2", "price": 4}, ("return", "B3", -8)),
        ({"kind": "purchase", "quantity": 2, "price": 4}, ("purchase", "B3", 8)),
        ({"kind": "cart", "quantity": -1, "price": "free"}, ("cart", "B3", None)),
        ({"value": 9, "quantity": -1, "price": "free", "type": "return"}, ("purchase", "B3", 9)),
        ({"rating": 5, "order": 1, "quantity": -1, "type": "return"}, ("rating", "B3", None)),
        ({"order": 1, "type": "book", "event": "Order Completed"}, ("purchase", "B3", None)),
        ({"order": 1, "product": None, "products": ["a"], "quantity": -1}, "InvalidEvent"),
    ],
)
def test_price_and_quantity_count_where_there_is_no_value(fields, event, expected):
    assert briefly(fields=fields, **event) == [expected]


@pytest.mark.parametrize("name", ["type", "event", "action"])
def test_a_kind_under_another_name_is_refused(name):
    (refused,) = decoded(order="C1", **{name: "return"})
    assert f'"{name}": "return" and no `kind`' in refused.message


def test_a_table_of_feedback_gives_its_quantities_and_must_name_its_kinds(tmp_path):
    (path := tmp_path / "orders.csv").write_text("customer_id,product,order,quantity\nc,B3,1,-1\n")
    ((message,),), _ = read_events(path, None, FieldMapping(), ratings=True)
    assert briefly(**json.loads(message.content)) == [("return", "B3", None)]
    path.write_text("customer_id,product,order,type\nc,B3,1,return\n")
    with pytest.raises(ValueError, match="add --field kind=type"):
        read_events(path, None, FieldMapping(), ratings=True)
