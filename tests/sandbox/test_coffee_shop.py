import csv
from collections import Counter

from support.pipeline import run


def test_the_sample_orders_have_guests_returns_refills_and_equipment_that_lasts():
    rows = list(csv.DictReader(run("sample", "--orders", "--rows=2000").stdout.splitlines()))
    assert len(rows) == 2000 > 2 * len({row["order"] for row in rows})
    assert {row["quantity"] for row in rows} == {"1", "-1"}
    bought = Counter((row["customer"], row["sku"]) for row in rows if row["quantity"] == "1")
    assert ("", "stoneware-mug") in bought
    again = {sku for (customer, sku), times in bought.items() if customer and times > 1}
    assert {"paper-filters", "earl-grey"} <= again and not {"teapot", "hand-grinder"} & again


def test_orders_are_not_part_of_the_bookshop(tmp_path):
    done = run("sample", "--orders", "--shop", tmp_path / "shop")
    assert "give one of them" in done.stderr and not list(tmp_path.iterdir())
