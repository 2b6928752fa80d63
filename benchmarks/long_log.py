"""Time and memory of `needrate train` on a long synthetic log: python -m benchmarks.long_log."""

import tempfile
from pathlib import Path

import click
import numpy as np
import polars as pl

from .training import run_train

OPTIONS = ["--customer", "customer", "--product", "product", "--kind", "kind", "--time", "time"]
OPTIONS += ["--order", "order"]

_TASTES = 200
_EVENTS_A_VISIT, _VISITS_A_CUSTOMER = 4, 3
_START, _YEAR = 1_900_000_000, 365 * 86_400
_RETURNED, _CARTED, _BUYING = 0.03, 0.15, 0.35


def synthetic_products(count: int) -> pl.DataFrame:
    """Product n suits the taste n % 200, whose word is in its title."""
    random, numbers = np.random.default_rng(0), np.arange(count)
    tastes, words = numbers % _TASTES, random.integers(2000, size=(2, count))
    return pl.DataFrame(
        {
            "product": [f"P{number:06}" for number in numbers],
            "title": [
                f"Style{a} finish{b} line{c}" for a, b, c in zip(*words, tastes, strict=True)
            ],
            "category": [f"department {taste % 40}" for taste in tastes],
            "price": random.lognormal(3, 0.8, count).round(2),
        }
    )


def synthetic_log(events: int, products: int) -> pl.DataFrame:
    """Visits of views and carts, or of one order. Customers have two tastes each, and both they
    and the products are unevenly busy. Some products are returned far more than others.
    """
    random, visits = np.random.default_rng(0), events // _EVENTS_A_VISIT
    customers = max(visits // _VISITS_A_CUSTOMER, 1)
    visitors = (customers * random.random(visits) ** 1.5).astype(int)
    visit = np.sort(random.integers(visits, size=events))
    customer = visitors[visit]
    tastes = random.integers(_TASTES, size=(customers, 2))
    taste = tastes[customer, random.integers(2, size=visits)[visit]]
    taste = np.where(random.random(events) < 0.8, taste, random.integers(_TASTES, size=events))
    rank = (products // _TASTES * random.random(events) ** 3).astype(int)
    product = rank * _TASTES + taste
    starts = np.sort(random.integers(_START, _START + _YEAR, visits))
    is_order = (random.random(visits) < _BUYING)[visit]
    seconds = starts[visit] + np.where(is_order, 0, random.integers(600, size=events))
    kinds = np.where(is_order, 2, random.random(events) < _CARTED)

    # A return takes the place of a view, a week after its purchase.
    chances = _RETURNED * random.exponential(size=products)[product]
    bought = np.flatnonzero(is_order & (random.random(events) < chances))
    returns = random.choice(np.flatnonzero(~is_order), len(bought), replace=False)
    customer[returns], product[returns] = customer[bought], product[bought]
    seconds[returns], kinds[returns] = seconds[bought] + 7 * 86_400, 3

    numbers = {"customer": customer, "product": product, "seconds": seconds, "visit": visit}
    words = pl.Series(["view", "cart", "purchase", "return"]).gather(kinds)
    return (
        pl.DataFrame(numbers | {"kind": words})
        .sort("seconds", maintain_order=True)
        .select(
            customer="C" + pl.col("customer").cast(pl.String).str.zfill(7),
            product="P" + pl.col("product").cast(pl.String).str.zfill(6),
            kind="kind",
            time=pl.from_epoch("seconds").dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
            order=pl.when(pl.col("kind") == "purchase").then("O" + pl.col("visit").cast(pl.String)),
        )
    )


@click.command(help=__doc__)
@click.option("--events", "sizes", multiple=True, default=[1_000_000, 10_000_000], type=int)
@click.option("--products", default=100_000, type=click.IntRange(_TASTES))
def main(sizes: tuple[int, ...], products: int) -> None:
    first = None
    with tempfile.TemporaryDirectory() as name:
        log, table, model = (Path(name, file) for file in ("log.csv", "products.csv", "model"))
        synthetic_products(products).write_csv(table)
        for events in sizes:
            synthetic_log(events, products).write_csv(log)
            run = run_train(log, model, *OPTIONS, "--product-table", str(table))
            first = first or run
            click.echo(
                f"{events:>12,} events {run.seconds:6.1f} s, {run.cpu_seconds:6.1f} s of CPU"
                f" ({run.cpu_seconds / first.cpu_seconds:.1f} times the first),"
                f" {run.peak_bytes / 2**20:,.0f} MiB in all processes"
            )


if __name__ == "__main__":
    main()
