"""The quick decoder must never change an answer."""

import json

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from needrate.models.answers import Prediction
from needrate.scoring.decoding import ProfileDecoder
from needrate.scoring.events import PredictionEvent, Rejection, encode
from needrate.scoring.mapping import FieldMapping
from needrate.scoring.score import Deployed, RawEvent, Scorer
from support import paper

names = st.sampled_from(["Age", "age", "AGE ", "CPU", "battery", "Video", "other", 'quo"te', "é"])
values = st.sampled_from(["M", "m ", "G", "A", "new", "", None, 1, 2.5, True, 10**30, [1], {}])
events = st.one_of(
    *[st.dictionaries(names, values).map(lambda p: json.dumps({"profile": p}).encode())] * 5,
    st.sampled_from(
        [
            b"{",
            b'{"profile": []}',
            b'\xef\xbb\xbf{"profile": {"Age": "M"}}',
            b'{"profile": {"\\u0041ge": "M", "Age": "Y"}}',
            b'{"profile": {}, "deep": %s}' % (b"[" * 40 + b"]" * 40),
            b'{"profile": {}, "long": "%s"}' % (b"x" * 300_000),
        ]
    ),
)


def shown(scorer, contents):
    raw = [RawEvent(content, "topic", 0) for content in contents]
    results = scorer.score(raw, Deployed("laptops", 1, paper.model()))
    return [result if isinstance(result, Rejection) else encode(result) for result in results]


@given(st.lists(events, min_size=1, max_size=5), st.lists(events, min_size=1, max_size=5))
def test_what_a_stream_has_held_never_changes_an_answer(earlier, later):
    scorer = Scorer()
    shown(scorer, earlier * 100)
    alone = [shown(Scorer(), [content])[0] for content in later]
    for _ in ("learning", "quickly"):
        assert shown(scorer, later + later[:1] * 100) == alone + alone[:1] * 100


def test_a_stream_that_repeats_its_names_is_decoded_into_structs():
    decoder, contents = (
        ProfileDecoder(FieldMapping()),
        [json.dumps({"profile": paper.CUSTOMER}).encode()] * 100,
    )
    assert isinstance(decoder.decode_all(contents)[0].profile, dict)
    assert isinstance(decoder.decode_all(contents)[0].profile, msgspec.Struct)


def test_joined_parts_are_exactly_what_the_types_would_encode():
    profiles = [{"profile": p, "product": 'a "b"'} for p in (paper.CUSTOMER, {})]
    for line in shown(Scorer(reasons=None), list(map(encode, profiles))):
        assert encode(msgspec.json.decode(line, type=PredictionEvent[Prediction])) == line
