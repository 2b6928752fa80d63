import json

import pytest

from needrate.events.decoding.interaction_decoder import InteractionDecoder, raw_event
from needrate.events.decoding.mapping import FieldMapping
from needrate.events.interactions import Interaction


def decoded(**event):
    content = json.dumps({"product": "B3", "event_id": "e-1"} | event).encode()
    decoder = InteractionDecoder(["1", "5"])
    return decoder.decode(raw_event(content, FieldMapping()), "c-1", time=7, offset=2)


def test_an_event_with_a_rating_and_a_value_is_a_rating_and_a_purchase():
    assert decoded(rating=5.0, value="9.5") == [
        Interaction("c-1", "B3", "rating", 7, 2, rating="5", event_id="e-1"),
        Interaction("c-1", "B3", "purchase", 7, 2, value=9.5, event_id="e-1"),
    ]


def test_a_bad_rating_does_not_cost_the_purchase_nor_a_bad_value_the_rating():
    assert [read.kind for read in decoded(rating=[5], value=0)] == ["InvalidEvent", "purchase"]
    assert [read.kind for read in decoded(rating=5, value="free")] == ["rating", "InvalidEvent"]


@pytest.mark.parametrize(
    ("event", "kind", "fingerprint"),
    [
        ({"rating": 5}, "rating", "650a7783023f908722500465"),
        ({"value": 9.5}, "purchase", "b383433c596ed3da92a295ed"),
        ({"value": -9.5}, "refund", "b466133bbc707174fc95179a"),
    ],
)
def test_fingerprints_are_those_that_redis_and_the_folder_already_hold(event, kind, fingerprint):
    (interaction,) = decoded(**event)
    assert (interaction.kind, interaction.fingerprint) == (kind, fingerprint)
