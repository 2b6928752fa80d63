"""List quality beside its peers: python -m benchmarks.choices TASKS_FOLDER [--funnel TABLE]

Each folder in TASKS_FOLDER has past.csv, questions.jsonl and perhaps products.csv, as
docs/benchmarks.md describes. A peer gets its best setting, judged on the questions themselves.
"""

import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import pandas as pd

from needrate.models import Model
from needrate.sandbox.processes import NEEDRATE

from .choice_peers import PEERS, Choices
from .choice_tasks import TOP, Task, funnel_tasks

LEARNERS = ["needrate", *PEERS]
ROLES = "customer", "product", "time", "kind", "order", "rating"
TAG_COLUMNS = "genres", "tags"
MOST_ENTRIES = 2000


def train_needrate(task: Task) -> Model:
    options = [f"--{role}={role}" for role in ROLES if role in task.past]
    options += [f"--satisfied={rating:g}" for rating in task.satisfied]
    with tempfile.TemporaryDirectory() as folder:
        past, products, model = (Path(folder, f) for f in ("past.csv", "products.csv", "model"))
        task.past.to_csv(past, index=False)
        if task.products is not None:
            task.products.to_csv(products, index=False)
            options.append(f"--product-table={products}")
            options += [f"--tags={column}" for column in TAG_COLUMNS if column in task.products]
        command = [*NEEDRATE, "train", past, "-o", model, *options]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise click.ClickException(f"{task.name}: {done.stderr}")
        return Model.load(model)


def needrate_lists(task: Task, as_anchors: bool = False) -> Iterator[list[str]]:
    model = train_needrate(task)
    for question in task.questions:
        asked: dict[str, Any] = {"activity": question["activity"][-MOST_ENTRIES:]}
        if as_anchors:
            asked = {"list": "together", "anchors": [each["product"] for each in asked["activity"]]}
        (answer,) = model.predict(
            [{}],
            **asked,
            repeats=question["repeats"],
            products=question.get("products"),
            exclude=question.get("exclude"),
            top=TOP,
            reasons=0,
        )
        yield [prediction["product"] for prediction in answer["predictions"]]


def measure(task: Task, learners: list[str], as_anchors: bool) -> Iterator[dict[str, Any]]:
    """A row for each setting of each learner that suits the task."""
    choices = Choices(task)
    for learner in learners:
        if learner == "needrate":
            figures = task.figures(needrate_lists(task, as_anchors))
            yield {"learner": learner, "setting": "together" if as_anchors else "default"} | figures
        else:
            for setting, scores in PEERS[learner](choices):
                yield {"learner": learner, "setting": setting} | task.figures(choices.lists(scores))


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--funnel",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A table of customer, product and kind. Adds the tasks funnel-purchases and funnel-all.",
)
@click.option("--task", "names", multiple=True, help="Only this one.")
@click.option("--together", multiple=True, help="A task to ask for by its anchors alone.")
@click.option("--learner", "learners", multiple=True, type=click.Choice(LEARNERS))
@click.option("--every-setting", is_flag=True, help="Show each peer's other settings too.")
def main(
    folder: Path,
    funnel: Path | None,
    names: tuple[str, ...],
    together: tuple[str, ...],
    learners: tuple[str, ...],
    every_setting: bool,
) -> None:
    warnings.filterwarnings("ignore", module="implicit")
    funnels = {task.name: task for task in (funnel_tasks(funnel) if funnel else ())}
    known = [*sorted(path.parent.name for path in folder.glob("*/questions.jsonl")), *funnels]
    if not known:
        raise click.UsageError(f"no folder in {folder} has a questions.jsonl")
    if unknown := set(names).difference(known):
        raise click.UsageError(f"no task is named {min(unknown)}; choose from {', '.join(known)}")
    for name in names or known:
        task = funnels.get(name) or Task.read(folder / name)
        click.echo(f"\n{name}, {len(task.questions):,} questions")
        results = pd.DataFrame(measure(task, list(learners or LEARNERS), name in together))
        if results.empty:
            click.echo("None of these learners suits it.")
            continue
        if not every_setting:
            results = results.loc[results.groupby("learner", sort=False)["NDCG@10"].idxmax()]
        click.echo(results.dropna(axis=1).round(4).to_string(index=False))


if __name__ == "__main__":
    main()
