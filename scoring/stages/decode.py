"""Stage 1: from each message's bytes to its event, or to a rejection."""

from needrate.events.decoding.decoder import ProfileDecoder
from needrate.events.decoding.keys import read_key
from needrate.events.types import Rejection
from needrate.scoring.batch import Batch


def decode(batch: Batch, decoder: ProfileDecoder) -> None:
    messages = batch.accepted()
    key_ids = []
    if paths := decoder.mapping.key_paths:
        key_ids = [read_key(paths, message.key, message.headers) for message in messages]
        for message, ids in zip(messages, key_ids, strict=True):
            message.key_misfits = bool(message.key) and not ids
    events = decoder.decode_all([message.content for message in messages], key_ids)
    for message, event in zip(messages, events, strict=True):
        if type(event) is Rejection:
            message.rejection = event
        else:
            message.event = event
