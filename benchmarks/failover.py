"""A worker through the loss of Redis's primary: python -m benchmarks.failover"""

import signal
import time
from contextlib import closing, suppress
from dataclasses import replace

import click

from needrate.models import Model, NeedrateError
from needrate.sandbox import laptops
from needrate.sandbox.processes import scratch_folder
from needrate.sandbox.servers import sandbox
from needrate.trainer.settings import Settings
from needrate.trainer.training import train

from .replicated import Replicated, as_cluster, behind_sentinels
from .rig import Rig, record


def fail_over(rig: Rig, replicated: Replicated, how: signal.Signals) -> str:
    source, target = rig.topic(), rig.topic()
    successor = Model(rig.model.document.model_copy(update={"recommend_at": 0.6}))
    sent = 0

    def score_one() -> float:
        nonlocal sent
        began, sent = time.monotonic(), sent + 1
        rig.fill(source, [record(sent, {})])
        next(size for size in sizes if size == sent)
        return time.monotonic() - began

    with (
        rig.worker("needrate", source, target, "--remember") as worker,
        closing(rig.sizes(target, worker)) as sizes,
    ):
        score_one()
        port = rig.registry.client.connection_pool.locate()[1]
        next(one for one in replicated.nodes if one.port == port).child.process.send_signal(how)
        began, waits = time.monotonic(), [score_one()]
        while rig.registry.client.connection_pool.locate()[1] == port:
            waits.append(score_one())
        moved, version = time.monotonic() - began, None
        while not version:
            began = time.monotonic()
            with suppress(NeedrateError):
                version = rig.registry.publish(successor)
        worker.wait_until(lambda: f"@{version} (" in worker.output(), "a reload")
        return (
            f"Redis moved in {moved:.1f} s, each of {len(waits)} events meanwhile was scored within"
            f" {max(waits):.1f} s, and a publish took {time.monotonic() - began:.2f} s"
        )


@click.command(help=__doc__)
def main() -> None:
    settings = Settings(rating=laptops.RATING, product=laptops.PRODUCT, satisfied=("Good",))
    model = train(laptops.ratings(2000, seed=0), settings, measure=False)
    with sandbox() as servers:
        for setup in behind_sentinels, as_cluster:
            for how in signal.SIGKILL, signal.SIGSTOP:
                with scratch_folder() as folder, setup(folder) as replicated:
                    rig = Rig(model, replace(servers, redis=replicated.url), folder)
                    click.echo(f"{setup.__name__}, {how.name}: {fail_over(rig, replicated, how)}")


if __name__ == "__main__":
    main()
