"""Stage 1: from each message's bytes to its event, or to a rejection."""

from needrate.scoring.batch import Batch
from needrate.scoring.decoding import ProfileDecoder
from needrate.scoring.events import Rejection


def decode(batch: Batch, decoder: ProfileDecoder) -> None:
    messages = batch.accepted()
    events = decoder.decode_all([message.content for message in messages])
    for message, event in zip(messages, events, strict=True):
        if type(event) is Rejection:
            message.rejection = event
        else:
            message.event = event
