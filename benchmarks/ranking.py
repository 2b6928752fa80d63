"""One top ten with reasons, beside implicit's: python -m benchmarks.ranking MODEL...

`python -m benchmarks.scaling FOLDER` trains suitable models.
"""

import time
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from statistics import median
from typing import Any

import click
import numpy as np
import orjson
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

from needrate.models import Model
from needrate.models.attributes import Category, Number
from needrate.recommend.catalogue import Listing
from needrate.scoring.batch import Deployed, Message
from needrate.scoring.pipeline import Pipeline

PAST = 30
EVENTS = 200
ROUNDS = 7
FACTORS = 64
CHECKED = 20

Event = dict[str, Any]


def synthetic_events(model: Model) -> list[Event]:
    """Customers who choose products by their popularity, and rate them at random."""
    random, catalogue, scale = np.random.default_rng(0), model.catalogue, model.document.ratings
    values = {
        each.name: each.values if isinstance(each, Category) else each.cuts
        for each in model.document.attributes
        if each.column not in (catalogue.column, *catalogue.columns)
        and isinstance(each, Category | Number)
    }
    shares = catalogue.popularity / catalogue.popularity.sum()

    def past() -> Event:
        chosen = [catalogue.ids[at] for at in random.choice(len(shares), PAST, False, shares)]
        if scale.of_returns:
            return {"activity": [{"product": name, "kind": "purchase"} for name in chosen]}
        rates = np.divide(scale.base_rates, sum(scale.base_rates))
        return {"history": {name: str(random.choice(scale.labels, p=rates)) for name in chosen}}

    return [
        {"profile": {name: some[random.integers(len(some))] for name, some in values.items()}}
        | past()
        for _ in range(EVENTS)
    ]


def top_ten(model: Model, event: Event, **asked: Any) -> list[dict[str, Any]]:
    history, activity = event.get("history"), event.get("activity")
    (answer,) = model.predict([event["profile"]], history=history, activity=activity, **asked)
    return answer["predictions"]


def _implicit(model: Model, events: list[Event]) -> Callable[[], object]:
    """Its time does not depend on its factors' values, so they are random."""
    peer, count = AlternatingLeastSquares(FACTORS, num_threads=1), len(model.catalogue)
    peer.item_factors = np.random.default_rng(0).normal(0, 0.1, (count, FACTORS)).astype("f4")
    rows = []
    for event in events:
        names = list(event.get("history") or [entry["product"] for entry in event["activity"]])
        columns = np.sort(model.catalogue.lookup.codes(names))
        rows.append(sparse.csr_matrix((np.ones(PAST, "f4"), columns, [0, PAST]), (1, count)))
    return lambda: [peer.recommend(0, row, recalculate_user=True) for row in rows]


def _is_exact(model: Model, event: Event) -> bool:
    """Whether scoring every product in full gives the same list."""
    ids = model.catalogue.ids
    # A product that an event describes is always scored.
    parts = ([{"id": name} for name in ids[at : at + 5000]] for at in range(0, len(ids), 5000))
    scored = chain(*(top_ten(model, event, products=part, top=10 + PAST) for part in parts))
    best = sorted(scored, key=lambda one: (-one["score"], one["product"]))
    listed = [one["product"] for one in top_ten(model, event)]
    past = set(event.get("history") or [entry["product"] for entry in event["activity"]])
    return listed == [one["product"] for one in best if one["product"] not in past - {*listed}][:10]


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def lists(model: Model) -> None:
    pipeline, deployed, events = Pipeline(), Deployed("", 1, model), synthetic_events(model)
    contents = list(map(orjson.dumps, events))

    def answers(some: list[bytes]) -> list[bytes]:
        parts = pipeline.run([Message(content, "", 0) for content in some], deployed)
        return [message.output for part in parts for message in part]

    works = {
        "implicit, with no reasons": _implicit(model, events),
        "Model.predict": lambda: [len(top_ten(model, event)) for event in events],
        "bytes to bytes, alone": lambda: [answers([content]) for content in contents],
        "bytes to bytes, in a batch": lambda: answers(contents),
    }
    assert answers(contents) == [answers([each])[0] for each in contents], "a batch changed one"
    rounds = [[_seconds(work) / EVENTS for work in works.values()] for _ in range(ROUNDS)]
    for at, name in enumerate(works):
        ratio = median(each[at] / each[0] for each in rounds)
        click.echo(f"{name:<28}{1000 * median(each[at] for each in rounds):7.3f} ms{ratio:6.2f}")
    exact = sum(_is_exact(model, event) for event in events[:CHECKED])
    click.echo(f"{exact} of {CHECKED} lists equal the exact top ten")


def updates(model: Model) -> None:
    ids, model = model.catalogue.ids, model.updated({})
    changes = {
        "a sell-out": lambda at: {ids[at]: Listing({}, available=False)},
        "a price": lambda at: {ids[at]: Listing({"price": 1 + at})},
        "a new product": lambda at: {f"new-{at}": Listing({"price": 1 + at, "title": "Red mug"})},
    }
    for name, change in changes.items():
        took = []
        for at in range(50):
            began, model = time.perf_counter(), model.updated(change(at))
            took.append(time.perf_counter() - began)
        click.echo(f"{name:<28}{1000 * median(took):7.3f} ms")


@click.command(help=__doc__)
@click.argument("models", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(models: tuple[Path, ...]) -> None:
    with threadpool_limits(1):
        for model in map(Model.load, models):
            click.echo(f"\n{len(model.catalogue):,} products")
            lists(model)
            updates(model)


if __name__ == "__main__":
    main()
