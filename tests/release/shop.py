"""A synthetic shop: products with fixed columns, and customers with numbers and missing values."""

import csv
import random

PRODUCTS = {
    f"tent-{number}": {"Brand": "ABC"[number % 3], "Price": 80 + 35 * number}
    for number in range(12)
}
SATISFIED = ("3", "4")


def profile(rng, missing=0.0):
    values = {
        "Age": rng.randint(18, 80),
        "Budget": round(rng.uniform(50, 500), 2),
        "Trip": rng.choice(["festival", "hiking", "family", "winter"]),
        "Member": rng.choice([True, False]),
    }
    return {name: value for name, value in values.items() if rng.random() >= missing}


def write_ratings(path, rows):
    rng = random.Random(0)
    with path.open("w", newline="") as file:
        table = csv.DictWriter(file, [*profile(rng), "Tent", "Brand", "Price", "Stars"])
        table.writeheader()
        for _ in range(rows):
            customer, tent = profile(rng), rng.choice(list(PRODUCTS))
            fixed = PRODUCTS[tent]
            stars = (
                1.3
                + (customer["Budget"] > fixed["Price"])
                + 1.5 * (customer["Trip"] == "hiking" and fixed["Brand"] != "A")
                + 0.8 * (customer["Age"] < 35)
                + rng.gauss(0, 0.5)
            )
            known = {name: value for name, value in customer.items() if rng.random() > 0.1}
            table.writerow(known | fixed | {"Tent": tent, "Stars": min(max(round(stars), 1), 4)})
