"""Stage 3: the model scores each event's products."""

from needrate.scoring.batch import Batch
from needrate.scoring.exploring import explorers


def predict(batch: Batch, repeats: bool, explore: float) -> None:
    batch.explorers = explorers(batch.messages, explore) if explore else None
    events = [message.event for message in batch.messages]
    batch.predictions = batch.deployed.model.predictor.predict(events, repeats, batch.explorers)
