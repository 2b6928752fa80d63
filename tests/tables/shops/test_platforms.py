import json
from collections import Counter
from dataclasses import replace

import pytest

from needrate.cli.arguments import read_tables
from needrate.common.errors import NeedrateError
from needrate.common.kinds import KINDS
from needrate.tables.reader import read_table
from needrate.tables.shops.nesting import with_lines
from needrate.tables.shops.roles import probable_roles
from needrate.tables.table import Table
from needrate.trainer.dataset.preparation import prepare
from needrate.trainer.settings import Settings
from needrate.trainer.training import train
from support import exports as shop
from support.exports import HANDLES, TITLES, write

ORDERS = {
    "shopify.csv": shop.shopify_orders,
    "shopify, with no SKUs.csv": lambda: shop.shopify_orders(with_skus=False),
    "shopify.jsonl": shop.shopify_api_orders,
    "shopify, in pages.jsonl": lambda: [{"orders": [order]} for order in shop.shopify_api_orders()],
    "woocommerce, in columns.csv": lambda: shop.woocommerce_orders("columns"),
    "woocommerce, in cells.csv": lambda: shop.woocommerce_orders("cells"),
    "woocommerce, in one cell.csv": lambda: shop.woocommerce_orders("one cell"),
    "magento.jsonl": shop.magento_orders,
    "magento.csv": shop.magento_order_lines,
    "ga4.jsonl": shop.ga4_events,
}
PRODUCTS = {
    "shopify.csv": (shop.shopify_products, "Variant Price", "Handle"),
    "shopify.jsonl": (shop.shopify_bulk_products, "variants.price", "handle"),
    "woocommerce.csv": (shop.woocommerce_products, "Regular price", "Parent"),
    "magento.csv": (shop.magento_products, "price", "configurable_variations"),
    "feed.tsv": (shop.merchant_feed, "price", "item_group_id"),
}
ON_SALE = set(HANDLES) - {HANDLES[shop.SOLD_OUT], HANDLES[shop.DRAFT]}


def read(folder, orders="shopify.csv", products="shopify.csv", **chosen):
    """With the options that `train` would suggest."""
    log = write(folder / orders, ORDERS[orders]())
    listed = write(folder / f"all-{products}", PRODUCTS[products][0]())
    settings = Settings(**probable_roles(with_lines(read_table(log), (), None)) | chosen)
    return read_tables([log], listed, None, None, settings.exports(), True), settings


def listed(model, **asked):
    return [one["product"] for one in model.predict([{}], top=100, **asked)[0]["predictions"]]


@pytest.mark.parametrize("orders", ORDERS)
def test_each_layout_of_orders_gives_the_same_purchases_and_returns(tmp_path, orders):
    prepared = prepare(*read(tmp_path, orders), bins=16)
    log, ids = prepared.log, prepared.catalogue.ids
    done = Counter((KINDS[kind], ids[at]) for kind, at in zip(log.kinds, log.products, strict=True))
    expected = Counter(
        (kind, HANDLES[at])
        for number, _, _, lines in shop.orders()
        for kind in shop.status(number, ["purchase"], [], ["purchase", "return"])
        for at, _ in lines
    )
    assert {key: count for key, count in done.items() if key[0] != "view"} == expected
    assert (log.times > 1.9e9).all() and len(set(log.orders[log.kinds >= 2].tolist())) == 59
    assert len(log.is_guest) == 15 + 20 and log.is_guest.sum() == 20 * (orders != "ga4.jsonl")
    assert sorted(ids) == HANDLES and prepared.catalogue.titles == TITLES


@pytest.mark.parametrize("products", PRODUCTS)
def test_variants_fold_into_their_product_and_its_cheapest_in_stock_gives_the_price(
    tmp_path, products
):
    model = train(*read(tmp_path, products=products), measure=False)
    assert list(model.catalogue.titles) == TITLES and set(listed(model)) == ON_SALE
    # The third costs 12 and 16, but the small one is sold out. The fourth costs 13.
    for name in PRODUCTS[products][1], "price":
        assert listed(model, where={name: {"max": 13}}) == [HANDLES[3]]
    assert listed(model, where={"title": {"contains": "UN M"}}) == ["dun-mug"]
    bought = [{"product": shop.sku(4, "L"), "kind": "purchase"}]
    assert set(listed(model, activity=bought, repeats=False)) == ON_SALE - {HANDLES[4]}


@pytest.mark.parametrize("products", PRODUCTS)
def test_with_parent_a_list_has_one_variant_of_each_product_and_one_in_stock(tmp_path, products):
    tables, settings = read(tmp_path, products=products, parent=PRODUCTS[products][2])
    model = train(tables, settings, measure=False)
    got = model.predict([{}], top=100, list="together", anchors=[HANDLES[3]])[0]["predictions"]
    assert len(model.catalogue) == 24 and len(got) == len(ON_SALE) - 1
    (third,) = (one for one in got if one["title"].startswith(TITLES[shop.SMALL_SOLD_OUT]))
    assert third["product"] == shop.sku(shop.SMALL_SOLD_OUT, "L")


@pytest.mark.parametrize("products", PRODUCTS)
@pytest.mark.parametrize("keeps_variants", [False, True])
def test_a_model_reads_each_table_alone_as_training_read_them_together(
    tmp_path, products, keeps_variants
):
    parent = PRODUCTS[products][2] if keeps_variants else None
    tables, settings = read(tmp_path, "woocommerce, in cells.csv", products, parent=parent)
    exports = train(tables, settings, measure=False).document.exports()
    (log,), _, _ = exports.read([read_table(tmp_path / "woocommerce, in cells.csv")])
    _, alone, _ = exports.read([], read_table(tmp_path / f"all-{products}"))
    assert log.columns[settings.product] == tables.ratings.columns[settings.product]
    assert alone.columns == tables.products.columns


def test_bookkeeping_is_not_learned_unless_an_option_names_it(tmp_path):
    tables, settings = read(tmp_path)
    assert train(tables, settings, measure=False).document.profile_columns == ["Billing Country"]
    assert "Total" in read(tmp_path, ask=("Total",))[0].ratings.columns


def test_a_status_may_be_named_as_the_kind(tmp_path):
    tables, _ = read(tmp_path, kind="Financial Status")
    assert Counter(tables.ratings.columns["Financial Status"]) == {"purchase": 118, "return": 2}


def test_categories_are_tags_at_each_level(tmp_path):
    products = read(tmp_path, products="woocommerce.csv")[0].products
    assert list(map(json.loads, products.columns["Categories"][:2])) == [
        ["Gifts, small"],
        ["Kitchen > Mugs", "Kitchen", "Mugs"],
    ]


def test_a_feed_in_xml_and_a_page_of_json_give_the_same_table_as_text(tmp_path):
    items = "".join(
        "<item>" + "".join(f"<g:{k}>{v}</g:{k}>" for k, v in row.items()) + "</item>"
        for row in shop.merchant_feed()
    )
    (tmp_path / "a.xml").write_text(f'<rss xmlns:g="urn:g"><channel>{items}</channel></rss>')
    (tmp_path / "a.json").write_text(json.dumps({"products": [*shop.merchant_feed()]}, indent=2))
    plain = read_table(write(tmp_path / "a.tsv", shop.merchant_feed()))
    for name in "a.xml", "a.json":
        assert read_table(tmp_path / name) == replace(plain, source=str(tmp_path / name))


def test_prices_in_several_currencies_are_refused(tmp_path):
    rows = [*shop.merchant_feed()]
    rows[3]["price"] = "9,50 EUR"
    exports = Settings(product="id", customer="who").exports()
    with pytest.raises(NeedrateError, match='column "price" has prices in EUR and USD'):
        exports.read([], read_table(write(tmp_path / "feed.tsv", rows)))


def shopify(folder, orders, products):
    settings = Settings(product="Lineitem sku", customer="Email", order="Name")
    paths = [write(folder / "orders.csv", orders)], write(folder / "products.csv", products)
    return prepare(read_tables(*paths, None, None, settings.exports(), True), settings, 16)


@pytest.mark.parametrize("sku", ["changed", shop.sku(5, "S")])
def test_a_line_whose_sku_has_changed_or_is_shared_goes_by_its_title(tmp_path, sku):
    products = [*shop.shopify_products()]
    usual = shopify(tmp_path, shop.shopify_orders(), products)
    products[12]["Variant SKU"] = sku
    changed = shopify(tmp_path, shop.shopify_orders(), products)
    assert changed.catalogue.ids == HANDLES and (changed.log.products == usual.log.products).all()


def test_a_product_that_was_deleted_keeps_its_title_and_is_off_sale(tmp_path):
    products = [row for row in shop.shopify_products() if row["Handle"] != HANDLES[4]]
    catalogue = shopify(tmp_path, shop.shopify_orders(), products).catalogue
    assert shop.sku(4, "S") in catalogue.off_sale
    assert catalogue.titles[catalogue.ids.index(shop.sku(4, "S"))] == f"{TITLES[4]} - S"


def test_a_lines_place_in_its_order_is_not_taken_for_its_product():
    columns = {"Item #": ["1", "2"], "SKU": ["", ""], "Item Name": [*"ab"], "Item Cost": [*"34"]}
    assert probable_roles(Table("orders", columns))["product"] == "Item Name"
