"""Workers that a Python team might run instead, each with LightGBM and without reasons.

python -m benchmarks.peers KIND SERVERS INPUT OUTPUT FOLDER, where `prepare` has filled FOLDER.
"""

import asyncio
import json
import math
import sys
from collections.abc import AsyncIterable
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import orjson

Event = dict[str, Any]


def prepare(folder: Path, profiles: list[Event], ratings: list[str]) -> None:
    names = sorted({name for profile in profiles for name in profile})
    values = {name: list({p[name]: None for p in profiles if name in p}) for name in names}
    (folder / "values.json").write_text(json.dumps(values))
    rows = Scorer.encoded(profiles, Scorer.codes_of(values))
    learner = lightgbm.LGBMClassifier(verbose=-1, n_jobs=1).fit(rows, ratings)
    learner.booster_.save_model(folder / "lightgbm.txt")


class Scorer:
    def __init__(self, folder: Path) -> None:
        self._codes = self.codes_of(json.loads((folder / "values.json").read_text()))
        self._booster = lightgbm.Booster(model_file=folder / "lightgbm.txt")

    @staticmethod
    def codes_of(values: dict[str, list[Any]]) -> list[tuple[str, dict[Any, float]]]:
        return [(name, {v: float(at) for at, v in enumerate(vs)}) for name, vs in values.items()]

    @staticmethod
    def encoded(profiles: list[Event], codes: list[tuple[str, dict[Any, float]]]) -> Any:
        nan = math.nan
        return np.array([[of.get(p.get(name), nan) for name, of in codes] for p in profiles])

    def __call__(self, events: list[Event]) -> list[Event]:
        rows = self.encoded([event["profile"] for event in events], self._codes)
        chances = self._booster.predict(rows, num_threads=1).round(4).tolist()
        return [
            {
                "event_id": event["event_id"],
                "customer_id": event["customer_id"],
                "rating": "1" if chance >= 0.5 else "0",
                "satisfaction": chance,
            }
            for event, chance in zip(events, chances, strict=True)
        ]


def faust_agent(servers: str, source: str, target: str, score: Scorer) -> None:
    """As Faust's documentation would have it."""
    import faust

    async def run() -> None:
        app = faust.App(
            target,
            broker=f"kafka://{servers}",
            web_enabled=False,
            topic_disable_leader=True,
            loop=asyncio.get_running_loop(),
        )
        predictions = app.topic(target, key_serializer="raw")

        @app.agent(app.topic(source, key_serializer="raw"))
        async def predict(events: AsyncIterable[Event]) -> None:
            async for event in events:
                await predictions.send(key=event["customer_id"].encode(), value=score([event])[0])

        await app.start()
        await app.wait_until_stopped()

    asyncio.run(run())


def quix_streams(servers: str, source: str, target: str, score: Scorer, **options: Any) -> None:
    from quixstreams import Application

    app = Application(servers, consumer_group=target, auto_offset_reset="earliest", **options)
    events = app.dataframe(app.topic(source))
    events.apply(lambda event: score([event])[0]).to_topic(app.topic(target))
    app.run()


def tuned_loop(servers: str, source: str, target: str, score: Scorer) -> None:
    """Batches of 5,000, each acknowledged in full before its offsets are committed."""
    from confluent_kafka import Consumer, Producer

    where = {"bootstrap.servers": servers}
    producer = Producer(where | {"enable.idempotence": True, "linger.ms": 5})
    reading = {"group.id": target, "auto.offset.reset": "earliest", "enable.auto.commit": False}
    # By default librdkafka rests for a second whenever its queue has been full.
    consumer = Consumer(where | reading | {"fetch.queue.backoff.ms": 10})
    consumer.subscribe([source])
    while True:
        if messages := consumer.consume(5000, timeout=0.1):
            answers = score([orjson.loads(message.value()) for message in messages])
            for message, answer in zip(messages, answers, strict=True):
                producer.produce(target, orjson.dumps(answer), message.key())
            producer.flush()
            consumer.commit()


PEERS = {
    "faust": faust_agent,
    "quix": quix_streams,
    "quix-once": partial(quix_streams, processing_guarantee="exactly-once"),
    "loop": tuned_loop,
}

if __name__ == "__main__":
    kind, servers, source, target, folder = sys.argv[1:]
    PEERS[kind](servers, source, target, Scorer(Path(folder)))
