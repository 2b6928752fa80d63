"""Time and memory of `needrate train`: python -m benchmarks.training DATA_FOLDER."""

import os
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
import pandas as pd
import psutil

from needrate.models import Model


def resident_bytes(process: psutil.Process) -> int:
    """With its children's."""
    with suppress(psutil.NoSuchProcess):
        return sum(one.memory_info().rss for one in (process, *process.children(recursive=True)))
    return 0


def measure(name: str, table: pd.DataFrame, *options: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(source := Path(folder, "table.csv"), index=False)
        return timed(name, source, Path(folder, "model.json"), *options)


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def run_train(source: Path, model: Path, *options: str) -> Run:
    command = [sys.executable, "-m", "needrate.cli", "train", source, "-o", model, *options]
    began, peak, log = time.perf_counter(), 0, model.with_suffix(".log")
    before = os.times()
    with log.open("w") as output:
        process = psutil.Popen(command, stdout=output, stderr=output)
        while process.poll() is None:
            peak = max(peak, resident_bytes(process))
            time.sleep(0.1)
    seconds, after = time.perf_counter() - began, os.times()
    if process.returncode:
        raise click.ClickException(log.read_text())
    cpu = after.children_user + after.children_system
    return Run(seconds, cpu - before.children_user - before.children_system, peak)


def timed(name: str, source: Path, model: Path, *options: str) -> float:
    run = run_train(source, model, *options)
    seconds, peak = run.seconds, run.peak_bytes
    document = Model.load(model).document
    quality = document.training.held_back
    click.echo(
        f"{name:<32}{seconds:6.1f} s {peak / 2**20:6,.0f} MiB {len(document.experts):4} experts,"
        f" log-loss {quality.log_loss:.3f} (base rates {quality.base_log_loss:.3f})"
    )
    return seconds


def synthetic(rows: int, columns: int, products: int) -> pd.DataFrame:
    """Half numbers and half categories. Four columns and each product's own appeal matter."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            f"c{at}": random.choice(list("abcde"), rows) if at % 2 else random.normal(size=rows)
            for at in range(columns)
        }
    ).round(2)
    product = random.integers(products, size=rows)
    pleasure = table.c0 + 2 * (table.c1 == "a") - 2 * ((table.c2 > 0) & (table.c3 == "b"))
    pleasure += random.normal(size=products)[product] + random.logistic(size=rows)
    return table.assign(
        product=[f"p{number}" for number in product],
        rating=np.searchsorted([-2, -1, 0.5, 2], pleasure) + 1,
    )


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(folder: Path) -> None:
    adult = pd.read_csv(folder / "adult.csv", dtype=str, keep_default_na=False)
    once = measure("adult", adult, "--rating", "income")
    tenfold = measure("adult, ten times over", pd.concat([adult] * 10), "--rating", "income")
    click.echo(f"ten times the rows take {tenfold / once:.1f} times as long")
    roles = ("--rating", "rating", "--product", "product")
    measure("synthetic, 200 columns", synthetic(20_000, 200, 5), *roles)
    measure("synthetic, 2,000 products", synthetic(60_000, 10, 2000), *roles)


if __name__ == "__main__":
    main()
