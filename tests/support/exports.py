"""One synthetic shop, in the layouts of the platforms' own exports."""

import csv
import json
import random

COLOURS = ["Ash", "Bay", "Clay", "Dun", "Elm", "Fir", "Gold", "Hay", "Ice", "Jet", "Kelp", "Lime"]
HANDLES = [f"{colour.lower()}-mug" for colour in COLOURS]
TITLES = [f"{colour} Mug" for colour in COLOURS]
SIZES = "S", "L"
SOLD_OUT, DRAFT, SMALL_SOLD_OUT = 0, 1, 2
CANCELLED, REFUNDED = 3, 5


def sku(at, size):
    return f"MUG{at}-{size}"


def price(at, size):
    return 10 + at + 4 * (size == "L")


def units(at, size):
    return 0 if at == SOLD_OUT or (at, size) == (SMALL_SOLD_OUT, "S") else 7


def orders(count=60):
    """Each as its number, its customer's, its time and its lines. Every third is a guest's."""
    draw = random.Random(0)
    for number in range(count):
        lines = [(at, draw.choice(SIZES)) for at in draw.sample(range(len(COLOURS)), 2)]
        customer = draw.randint(1, 15) if number % 3 != 1 else 0
        yield 1000 + number, customer, f"2031-03-{number % 28 + 1:02} 10:00:00", lines


def status(number, paid, cancelled, refunded):
    return {CANCELLED: cancelled, REFUNDED: refunded}.get(number - 1000, paid)


def email(customer):
    return f"c{customer}@example.com" if customer else ""


def write(path, rows):
    rows = list(rows)
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path
    with path.open("w", newline="") as file:
        names = dict.fromkeys(name for row in rows for name in row)
        writer = csv.DictWriter(file, names, delimiter="\t" if path.suffix == ".tsv" else ",")
        writer.writeheader()
        writer.writerows(rows)
    return path


def shopify_orders(with_skus=True):
    for number, customer, time, lines in orders():
        first = {
            "Email": email(customer),
            "Financial Status": status(number, "paid", "paid", "refunded"),
            "Created at": f"{time} +0000",
            "Total": str(sum(price(*line) for line in lines)),
            "Billing Name": f"Shopper {customer}",
            "Billing Country": "DE" if customer % 2 else "FR",
            "Cancelled at": status(number, "", f"{time} +0000", ""),
        }
        for place, (at, size) in enumerate(lines):
            line = {
                "Lineitem quantity": 1,
                "Lineitem name": f"{TITLES[at]} - {size}",
                "Lineitem price": price(at, size),
                "Lineitem sku": sku(at, size) * with_skus,
            }
            yield {"Name": f"#{number}"} | (first if place == 0 else {}) | line


def shopify_products():
    for at, handle in enumerate(HANDLES):
        first = {
            "Title": TITLES[at],
            "Body (HTML)": "<p>A mug.</p>\n<p>Made by hand.</p>",
            "Vendor": "Norr" if at % 2 else "Sud",
            "Tags": "gift, clay" if at % 3 else "clay",
            "Published": "true",
            "Option1 Name": "Size",
            "Status": "draft" if at == DRAFT else "active",
        }
        for size in SIZES:
            variant = {
                "Option1 Value": size,
                "Variant SKU": sku(at, size),
                # The last one's stock is not counted.
                "Variant Inventory Tracker": "shopify" * (handle != HANDLES[-1]),
                "Variant Inventory Qty": units(at, size) * (handle != HANDLES[-1]),
                "Variant Inventory Policy": "deny",
                "Variant Price": price(at, size),
            }
            yield {"Handle": handle} | (first if size == "S" else {}) | variant
        yield {"Handle": handle, "Image Src": f"img/{at}-3.jpg"}


def shopify_api_orders():
    for number, customer, time, lines in orders():
        yield {
            "id": number,
            "name": f"#{number}",
            "created_at": time,
            "cancelled_at": status(number, None, time, None),
            "financial_status": status(number, "paid", "voided", "refunded"),
            "customer": {"id": customer, "created_at": "2020-01-01"} if customer else None,
            "line_items": [
                {"id": 9 * number + at, "sku": sku(at, size), "title": TITLES[at], "quantity": 1}
                for at, size in lines
            ],
        }


def shopify_bulk_products():
    for at, handle in enumerate(HANDLES):
        parent, state = f"gid://shopify/Product/{at}", "DRAFT" if at == DRAFT else "ACTIVE"
        yield {"id": parent, "handle": handle, "title": TITLES[at], "status": state}
        for size in SIZES:
            yield {
                "id": f"gid://shopify/ProductVariant/{at}{ord(size)}",
                "sku": sku(at, size),
                "price": f"{price(at, size)}.00",
                "inventoryQuantity": units(at, size),
                "__parentId": parent,
            }


def woocommerce_orders(layout):
    for number, customer, time, lines in orders():
        row = {
            "order_id": number,
            "order_date": time,
            "status": status(number, "wc-completed", "wc-failed", "wc-refunded"),
            "payment_method_title": "Card",
            "customer_id": customer,
        }
        fields = [{"Name": TITLES[at], "SKU": sku(at, size), "Quantity": 1} for at, size in lines]
        packed = ["|".join(f"{k.lower()}:{v}" for k, v in line.items()) for line in fields]
        if layout == "one cell":
            row["line_items"] = ";".join(packed)
        else:
            row |= {f"line_item_{n}": line for n, line in enumerate([*packed, ""], 1)}
        if layout == "columns":
            for n, line in enumerate(fields, 1):
                row |= {f"Product Item {n} {name}": cell for name, cell in line.items()}
        yield row


def woocommerce_products():
    for at, handle in enumerate(HANDLES):
        yield {
            "ID": 100 + 3 * at,
            "Type": "variable",
            "SKU": handle,
            "Name": TITLES[at],
            "Published": -1 if at == DRAFT else 1,
            "Visibility in catalog": "visible",
            "In stock?": int(at != SOLD_OUT),
            "Categories": "Kitchen > Mugs" if at % 2 else "Gifts\\, small",
        }
        for n, size in enumerate(SIZES, 1):
            yield {
                "ID": 100 + 3 * at + n,
                "Type": "variation",
                "SKU": sku(at, size),
                "Name": f"{TITLES[at]} - {size}",
                "Published": 1,
                "In stock?": int(units(at, size) > 0),
                "Stock": units(at, size),
                "Regular price": price(at, size),
                "Parent": handle if at % 2 else f"id:{100 + 3 * at}",
            }


def magento_orders():
    for number, customer, time, lines in orders():
        items, refunded = [], status(number, 0, 0, 1)
        for at, size in lines:
            line = {"sku": sku(at, size), "qty_ordered": 1, "qty_refunded": refunded}
            items.append(line | {"item_id": at + 1, "name": TITLES[at], "price": price(at, size)})
            items.append(line | {"item_id": 50 + at, "parent_item_id": at + 1, "price": 0})
        yield {
            "increment_id": f"00000{number}",
            "created_at": time,
            "status": status(number, "complete", "canceled", "closed"),
            "customer_email": email(customer),
            "items": items,
        }


def magento_order_lines():
    """Later lines lack even the order's number."""
    for number, customer, time, lines in orders():
        first = {
            "increment_id": number,
            "created_at": time,
            "status": status(number, "complete", "canceled", "refunded"),
            "customer_email": email(customer),
        }
        for place, line in enumerate(lines):
            yield (first if place == 0 else {}) | {"sku": sku(*line), "qty_ordered": 1}


def magento_products():
    for at, handle in enumerate(HANDLES):
        for size in SIZES:
            yield {
                "sku": sku(at, size),
                "store_view_code": "",
                "name": f"{TITLES[at]}-{size}",
                "product_online": 1,
                "visibility": "Not Visible Individually",
                "price": price(at, size),
                "qty": units(at, size),
                "out_of_stock_qty": 0,
                "is_in_stock": int(units(at, size) > 0),
            }
        yield {
            "sku": handle,
            "name": TITLES[at],
            "categories": "Default Category/Mugs",
            "product_online": 2 if at == DRAFT else 1,
            "visibility": "Catalog, Search",
            "qty": 0,
            "is_in_stock": 1,
            "configurable_variations": "|".join(f"sku={sku(at, n)},size={n}" for n in SIZES),
        }
        yield {"sku": handle, "store_view_code": "de", "name": f"Becher {at}"}


def merchant_feed():
    for at, handle in enumerate(HANDLES):
        for size in SIZES:
            yield {
                "id": sku(at, size),
                "title": f"{TITLES[at]} - {size}",
                "price": f"{price(at, size)}.00 USD",
                "availability": "in_stock" if units(at, size) and at != DRAFT else "out_of_stock",
                "item_group_id": handle,
                "size": size,
            }


def ga4_events():
    """A refund is an event of its own, and a cancelled order has none."""
    for number, customer, time, lines in orders():
        event = {
            "event_date": time[:10].replace("-", ""),
            "event_timestamp": str((1_930_000_000 + number) * 10**6),
            "event_params": [{"key": "page_title", "value": {"string_value": "Mugs"}}],
            "user_id": None,
            "user_pseudo_id": f"{customer or number}.1930000000",
            "geo": {"country": "Germany", "city": "Ulm"},
        }
        items = [{"item_id": sku(*line), "item_name": TITLES[line[0]]} for line in lines]
        unsold = {"ecommerce": {"transaction_id": "(not set)"}}
        sold = {"ecommerce": {"transaction_id": str(number)}, "items": items}
        yield event | unsold | {"event_name": "newsletter_opened", "items": []}
        yield event | unsold | {"event_name": "view_item", "items": items[:1]}
        for name in status(number, ["purchase"], [], ["purchase", "refund"]):
            yield event | sold | {"event_name": name}
