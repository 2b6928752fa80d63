"""Training on long synthetic histories: python -m benchmarks.scaling FOLDER

The tables and models are left in FOLDER, for `benchmarks.ranking`.
"""

from pathlib import Path

import click

from . import histories
from .training import timed

SIZES = {"small": (200_000, 10_000), "medium": (500_000, 100_000), "large": (5_000_000, 100_000)}
RATINGS_A_CUSTOMER = 30


def measure(folder: Path, name: str) -> float:
    count, products = SIZES[name]
    # A few more are drawn, since a customer's second rating of a product is dropped.
    split = histories.synthetic(int(1.1 * count) + 20_000, products, count // RATINGS_A_CUSTOMER)
    frames = {
        "ratings": split.train[:count],
        "products": split.products,
        "customers": split.customers,
    }
    assert len(frames["ratings"]) == count
    for table, frame in frames.items():
        frame.to_csv(folder / f"{name}-{table}.csv", index=False)
    source, *options = training_arguments(folder, name)
    return timed(
        f"{count:,} of {products:,} products", Path(source), folder / f"{name}.json", *options
    )


def training_arguments(folder: Path, name: str) -> list[str]:
    options = [f"--{role}={role}" for role in ("rating", "product", "customer")]
    options += [f"--{role}-table={folder}/{name}-{role}s.csv" for role in ("product", "customer")]
    return [f"{folder}/{name}-ratings.csv", *options]


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.argument("sizes", nargs=-1, type=click.Choice(list(SIZES)))
def main(folder: Path, sizes: tuple[str, ...]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    seconds = {name: measure(folder, name) for name in sizes or SIZES}
    if seconds.keys() >= {"medium", "large"}:
        click.echo(
            f"ten times the ratings take {seconds['large'] / seconds['medium']:.1f} times as long"
        )


if __name__ == "__main__":
    main()
