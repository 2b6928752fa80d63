"""Time and memory of `needrate train`: python -m benchmarks.training DATA_FOLDER MOVIELENS_FOLDER

First comes its time as a share of the last release's, with one thread for linear algebra.
"""

import itertools
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import click
import numpy as np
import pandas as pd
import psutil

from needrate.models import Model
from needrate.sandbox.processes import NEEDRATE

from .release import unpack_release

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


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


def run_train(source: Path, model: Path, *options: str, **variables: str) -> Run:
    command = [*NEEDRATE, "train", source, "-o", model, *options]
    began, peak, log = time.perf_counter(), 0, model.with_suffix(".log")
    before = os.times()
    with log.open("w") as output:
        process = psutil.Popen(command, stdout=output, stderr=output, env=os.environ | variables)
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


@contextmanager
def on_cores(cores: list[int]) -> Iterator[None]:
    """Child processes inherit it."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def beside_release(folder: Path, movielens: Path, rounds: int) -> None:
    """A machine's speed wanders, so each ratio is taken within a round, and then its median."""
    roles = [f"--{role}={role}" for role in ("rating", "product", "customer")]
    roles += [f"--{role}-table={movielens / role}s.csv" for role in ("product", "customer")]
    roles += ["--tags=genres"]
    jobs = {
        "adult": (folder / "adult.csv", ["--rating=income"]),
        "MovieLens": (movielens / "ratings.csv", roles),
        "MovieLens with times": (movielens / "ratings.csv", [*roles, "--time=time"]),
    }
    every_core = sorted(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as scratch:
        release = {"PYTHONPATH": str(unpack_release(Path(scratch))), "PYTHONDONTWRITEBYTECODE": ""}

        def both(source: Path, options: list[str]) -> list[float]:
            model = Path(scratch, "model.json")
            sides = ONE_THREAD, ONE_THREAD | release
            return [run_train(source, model, *options, **side).seconds for side in sides]

        both(*jobs["MovieLens"])  # The first run compiles.
        click.echo(f"{'cores':>27}{'today':>9}{'release':>9}   ratio")
        for (name, job), count in itertools.product(jobs.items(), sorted({1, len(every_core)})):
            with on_cores(every_core[-count:]):
                today, released = np.transpose([both(*job) for _ in range(rounds)])
            ratios = today / released
            click.echo(
                f"{name:<22}{count:5}{median(today):7.1f} s{median(released):7.1f} s"
                f"   {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
            )


@click.command(help=__doc__)
@click.argument("folder", type=FOLDER)
@click.argument("movielens", type=FOLDER)
@click.option("--rounds", type=click.IntRange(min=1), default=3, show_default=True)
def main(folder: Path, movielens: Path, rounds: int) -> None:
    beside_release(folder, movielens, rounds)
    adult = pd.read_csv(folder / "adult.csv", dtype=str, keep_default_na=False)
    once = measure("adult", adult, "--rating", "income")
    tenfold = measure("adult, ten times over", pd.concat([adult] * 10), "--rating", "income")
    click.echo(f"ten times the rows take {tenfold / once:.1f} times as long")
    roles = ("--rating", "rating", "--product", "product")
    measure("synthetic, 200 columns", synthetic(20_000, 200, 5), *roles)
    measure("synthetic, 2,000 products", synthetic(60_000, 10, 2000), *roles)


if __name__ == "__main__":
    main()
