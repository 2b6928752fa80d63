from needrate.store.customers import CustomerStore
from needrate.store.products import ProductStore
from support import exports as shop
from support.exports import HANDLES
from support.pipeline import wait_for
from support.store import counted, post, update


def test_a_variants_sku_counts_for_its_product_but_does_not_sell_it_out(pipeline):
    orders = shop.write(pipeline.folder / "orders.csv", shop.shopify_orders())
    products = shop.write(pipeline.folder / "products.csv", shop.shopify_products())
    roles = "--product=Lineitem sku", "--customer=Email", "--order=Name"
    for command in (
        ["train", orders, "--product-table", products, *roles, "--publish", pipeline.name],
        ["load", pipeline.name, orders],
        ["load", pipeline.name, "--product-table", products],
    ):
        assert (done := pipeline.run(*command)).returncode == 0, done.stderr
    worker = pipeline.start("--remember")
    pipeline.start("--remember", command="monitor", wait_for=None)

    def listed():
        answer = post(worker, "/predict", {"customer_id": "7.0", "top": 100, "repeats": False})[1]
        return {one["product"] for one in answer["predictions"]}

    assert listed() == set(HANDLES) - {HANDLES[shop.SOLD_OUT], HANDLES[shop.DRAFT]}
    status, answer = post(worker, "/products", {"product": shop.sku(5, "S"), "stock": 0})
    assert status == 400 and f'into the product "{HANDLES[5]}"' in answer["message"]
    update(pipeline, pipeline.products, shop.sku(5, "S"), {"stock": 0})
    post(worker, "/feedback", {"customer_id": "7.0", "product": shop.sku(4, "L"), "order": 1})
    post(worker, "/products", {"product": HANDLES[shop.SOLD_OUT], "stock": 3})
    slip = post(worker, "/products", {"product": "slip", "stock": 0, "price": 3})[1]
    counted(pipeline.registry, rejected=1, purchases=1, product_updates=2)
    stored = ProductStore(pipeline.registry).records(["slip"])["slip"].attributes
    assert (slip["new"], stored) == (["slip"], {"stock": 0, "Variant Price": 3})
    assert [fact.name for fact in CustomerStore(pipeline.registry).facts("7")] == [HANDLES[4]]
    wait_for(lambda: listed() == set(HANDLES) - {HANDLES[4], HANDLES[shop.DRAFT]})
