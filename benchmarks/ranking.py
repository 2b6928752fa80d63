"""Top tens from a history: python -m benchmarks.ranking MODEL...

`python -m benchmarks.scaling FOLDER` trains suitable models.
"""

import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import click
import numpy as np
import orjson
from threadpoolctl import threadpool_limits

from needrate.events.types import ProfileEvent
from needrate.models import Model
from needrate.models.attributes import Category, Number
from needrate.recommend.query import Options
from needrate.scoring.batch import Deployed, Message
from needrate.scoring.pipeline import Pipeline

HISTORY = 30
EVENTS = 200
ROUNDS = 7


def _events(model: Model) -> list[dict[str, Any]]:
    """Synthetic customers, who choose products by their popularity and rate them at random."""
    random, catalogue, scale = (
        np.random.default_rng(0),
        model.catalogue,
        model.document.ratings,
    )
    choices = {
        each.name: each.values if isinstance(each, Category) else each.cuts
        for each in model.document.attributes
        if each.column not in (catalogue.column, *catalogue.columns)
        and isinstance(each, Category | Number)
    }
    shares = catalogue.popularity / catalogue.popularity.sum()
    return [
        {
            "profile": {
                name: values[random.integers(len(values))] for name, values in choices.items()
            },
            "history": {
                catalogue.ids[at]: str(
                    random.choice(
                        scale.labels, p=np.divide(scale.base_rates, sum(scale.base_rates))
                    )
                )
                for at in random.choice(len(catalogue), HISTORY, replace=False, p=shares)
            },
        }
        for _ in range(EVENTS)
    ]


def _exact_top_ten(model: Model, event: dict[str, Any]) -> list[str]:
    """By scoring every product in full."""
    everything = ProfileEvent(top=len(model.catalogue), **event)
    lists = model.recommender.recommend([everything], Options(reasons=0))
    return list(lists.entries.names[:10])


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) / EVENTS


def measure(model: Model) -> None:
    count, pipeline, deployed = len(model.catalogue), Pipeline(), Deployed("", 1, model)
    events = _events(model)
    contents = list(map(orjson.dumps, events))
    random = np.random.default_rng(0)
    factors, tastes = (random.normal(size=(n, 16)).astype(np.float32) for n in (count, EVENTS))

    def ranked(some: list[bytes]) -> list[bytes]:
        parts = pipeline.run([Message(content, "", 0) for content in some], deployed)
        return [message.output for part in parts for message in part]

    works = {
        "bare matrix product": lambda: [
            np.argpartition(factors @ taste, -10)[-10:] for taste in tastes
        ],
        "needrate, in a batch": lambda: ranked(contents),
        "needrate, one at a time": lambda: [ranked([content]) for content in contents],
    }
    outputs = ranked(contents)
    assert outputs == [ranked([content])[0] for content in contents], "a batch changed an answer"
    rounds = [[_seconds(work) for work in works.values()] for _ in range(ROUNDS)]
    click.echo(f"\n{count:,} products, {len(model.document.experts)} experts")
    for at, name in enumerate(works):
        ratio = median(each[at] / each[0] for each in rounds)
        click.echo(
            f"{name:<24}{1000 * median(each[at] for each in rounds):7.3f} ms{ratio:6.1f} times"
        )
    lists = [
        [entry["product"] for entry in orjson.loads(output)["predictions"]] for output in outputs
    ]
    exact = sum(
        top == _exact_top_ten(model, event) for top, event in zip(lists, events, strict=True)
    )
    click.echo(f"{exact} of {EVENTS} lists equal the exact top ten")


@click.command(help=__doc__)
@click.argument("models", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(models: tuple[Path, ...]) -> None:
    with threadpool_limits(1):
        for path in models:
            measure(Model.load(path))


if __name__ == "__main__":
    main()
