"""Stage 3: the model scores each event's products."""

from needrate.scoring.batch import Batch


def predict(batch: Batch) -> None:
    events = [message.event for message in batch.messages]
    batch.predictions = batch.deployed.model.predictor.predict(events)
