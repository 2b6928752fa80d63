"""A synthetic grocer, who has orders and views and no ratings. Each customer keeps to one aisle."""

import random
from functools import cache

from needrate.tables.table import Table
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.settings import Settings
from needrate.trainer.training import train

AISLES = "tea", "jam", "soap", "rice"


def rows(seed, returns):
    draw = random.Random(seed)
    for order in range(1200):
        customer = draw.randrange(300)
        time = str(1_750_000_000 + 3600 * order)
        for product in draw.sample(range(12), 3):
            row = {"who": f"c{customer}", "sku": f"{AISLES[customer % 4]}{product}", "when": time}
            yield row | {"event": "Looked", "invoice": "", "units": ""}
            yield (bought := row | {"event": "purchase", "invoice": str(order), "units": "1"})
            if returns and draw.random() < product / 40:
                yield bought | {"units": "-1"}


@cache
def model(seed=0, returns=False):
    roles = {"customer": "who", "product": "sku", "time": "when", "kind": "event"}
    settings = Settings(
        **roles, order="invoice", quantity="units", kind_means={"Looked": "view"}, max_experts=3
    )
    table = Table.from_dicts("synthetic orders", list(rows(seed, returns)))
    return train(Tables(table), settings, measure=False)
