"""The loop in a synthetic shop whose true tastes are known: python -m benchmarks.loop [PART]..."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click
import numpy as np
from joblib import Parallel, delayed

from needrate.trainer.training import train

from .changing_shop import SETTINGS, Row, Shop
from .loop_on_servers import LoopOnServers, on_servers
from .offline_estimate import estimated
from .simulated_loop import EXPLORE, SimulatedLoop

_DAYS, _LAST_DAYS = 40, 5


def _runs(run: Callable[[int], Any], total: int) -> np.ndarray:
    return np.array(Parallel(-1)(delayed(run)(seed) for seed in range(total)), float)


def _won_back(shop: Shop, loop: SimulatedLoop | LoopOnServers) -> tuple[float, ...]:
    """Shares of the gap: by the live model halfway and at the end, and by what was last served."""
    shop.change_tastes()
    stale, live, served = shop.worth(loop.live), [], []
    for _ in range(_DAYS):
        served.append(loop.day())
        live.append(shop.worth(loop.live))
        loop.night()
    reached = live[_DAYS // 2 - 1], live[-1], np.mean(served[-_LAST_DAYS:])
    return tuple((one - stale) / (shop.perfect - stale) for one in reached)


def _recover(explore: float, seed: int) -> tuple[float, ...]:
    return _won_back(shop := Shop(seed), SimulatedLoop(shop, explore))


def _report(name: str, runs: np.ndarray) -> None:
    cells = (f"{one.mean():.0%} ({one.min():.0%} to {one.max():.0%})" for one in runs.T)
    click.echo("{}: live model halfway {}, at the end {}; as served {}".format(name, *cells))


def recovery() -> None:
    for explore in EXPLORE, 0:
        _report(f"Won back, exploring {explore:.0%}", _runs(partial(_recover, explore), 6))


def servers() -> None:
    model = train((shop := Shop(0)).table(), SETTINGS, measure=False)
    with on_servers(model, shop.export, EXPLORE) as real:
        _report("Won back, on real servers", np.array([_won_back(shop, LoopOnServers(shop, real))]))


def _flipped(row: Row) -> Row:
    return row | {"rating": "poor" if row["rating"] == "good" else "good"}


def _undisturbed(corrupt: Callable[[Row], Row], seed: int) -> tuple[float, ...]:
    """The second day's ratings go through `corrupt`. Every rollout is followed to its end."""
    loop = SimulatedLoop(shop := Shop(seed), EXPLORE)
    cost = shop.worth(loop.live) - loop.day()
    for day in range(2, 5):
        loop.night()
        loop.day(corrupt) if day == 2 else loop.day()
    while loop.rollout:
        loop.day()
    worse = any(gain < 0 for gain in loop.promotions)
    return cost, loop.rollouts > 0, bool(loop.promotions), worse


def safety() -> None:
    for name, corrupt in ("Nothing changes", dict), ("One day's ratings are flipped", _flipped):
        runs = _runs(partial(_undisturbed, corrupt), 40)
        started, promoted, worse = runs[:, 1:].sum(axis=0)
        click.echo(
            f"{name}: of {len(runs)} runs, {started:.0f} start a rollout, {promoted:.0f} promote,"
            f" and {worse:.0f} promote a worse model. Exploring costs {runs[:, 0].mean():.1%}"
        )


def estimate() -> None:
    holds, width = _runs(estimated, 200).mean(axis=0)
    click.echo(f"The interval holds the truth in {holds:.1%} of runs, and is {width:.2f} wide")


PARTS = {part.__name__: part for part in (recovery, servers, safety, estimate)}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts: tuple[str, ...]) -> None:
    for part in parts or PARTS:
        PARTS[part]()


if __name__ == "__main__":
    main()
