"""Stage 3: the model scores each event's products."""

from collections import Counter

from needrate.scoring.batch import Batch
from needrate.scoring.exploring import explorers


def predict(batch: Batch, repeats: bool, explore: float) -> None:
    batch.explorers = explorers(batch.messages, explore) if explore else None
    events = [message.event for message in batch.messages]
    batch.predictions = batch.deployed.model.predictor.predict(events, repeats, batch.explorers)
    for at in [at for at, message in enumerate(batch.messages) if message.has_odd_history]:
        batch.predictions.ignored.setdefault(at, Counter())["history_shape"] += 1
