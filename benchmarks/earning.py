"""Tastes change in a shop with only orders, on real servers: python -m benchmarks.earning"""

import time

import click

from needrate.stream.monitor.plain_words import finding
from needrate.stream.monitor.status import status
from needrate.trainer.training import train

from .loop_on_servers import ShopOnServers, on_servers
from .order_shop import SETTINGS, OrderShop
from .rig import NAME

_VISITS_A_DAY, _LOOKS_A_DAY = 5000, 5
_QUIET_DAYS, _CHANGED_DAYS = 2, 8
_DAYS_TO_DECIDE, _DAY_SECONDS = 14, 20


def _day(shop: OrderShop, real: ShopOnServers) -> None:
    for _ in range(_LOOKS_A_DAY):
        ends = time.monotonic() + _DAY_SECONDS / _LOOKS_A_DAY
        visits, views = shop.visits(_VISITS_A_DAY // _LOOKS_A_DAY)
        real.send("FEEDBACK", views)
        real.send(
            "FEEDBACK", [done for answer in real.answers(visits) for done in shop.feedback(answer)]
        )
        time.sleep(max(ends - time.monotonic(), 0))


def _night(real: ShopOnServers) -> None:
    said = real.retrain(_DAYS_TO_DECIDE * _DAY_SECONDS).splitlines()
    click.echo(
        "".join(f"  {line}\n" for line in said if not line.startswith(("New ", "Training"))),
        nl=False,
    )


@click.command(help=__doc__)
@click.option("--seed", default=0, show_default=True)
@click.option("--explore", default=0.0, show_default=True)
def main(seed: int, explore: float) -> None:
    shop = OrderShop(seed)
    with on_servers(train(shop.table(), SETTINGS, measure=False), shop.export, explore) as real:
        registry = real.rig.registry
        real.run(
            "rollout",
            "start",
            NAME,
            "1",
            "--control=bestsellers",
            "--share=50%",
            "--judge=value",
            "--auto",
        )
        while (test := status(registry).rollout) and test.state == "running":
            _day(shop, real)
        assert test
        click.echo(
            f"After {test.customers:,} customers it is {test.state}: {finding(test).headline}"
        )
        for day in range(1, _QUIET_DAYS + 1):
            _day(shop, real)
            click.echo(f"Night {day} with tastes as they were")
            _night(real)
        shop.change_tastes()
        stale = shop.worth(real.live)
        for day in range(1, _CHANGED_DAYS + 1):
            _day(shop, real)
            won = (shop.worth(real.live) - stale) / (shop.perfect - stale)
            version = registry.find(None).version
            click.echo(
                f"Day {day} after the change: version {version} wins back {won:.0%} of the gap"
            )
            _night(real)


if __name__ == "__main__":
    main()
