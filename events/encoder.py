"""Writes lists as prediction events.

Building and encoding an object for each prediction and reason would be most of a worker's time.
So every text is encoded once, and a kernel joins those. The tests hold the result to
`PredictionEvent`.
"""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from itertools import compress, pairwise, repeat
from typing import Any, NamedTuple, Self

import numpy as np

from needrate.common.arrays import Flags, FlagTable, Floats, Integers, Octets
from needrate.common.kernels import kernel, routine
from needrate.common.lookup import UNKNOWN
from needrate.recommend.candidates import Described, Entries
from needrate.recommend.catalogue import Catalogue
from needrate.recommend.choosing import Chosen
from needrate.recommend.objective import DECISIONS, Verdicts
from needrate.recommend.query import Ignored
from needrate.recommend.recommender import Lists
from needrate.recommend.scores import (
    EXPERTS,
    HISTORY,
    LEAST_SHOWN,
    LIMIT,
    NOTHING,
    PROFILE,
    REPUTATION,
    Because,
    Inputs,
    Reasons,
    Scores,
)
from needrate.recommend.why import Phrase, Whys, short_title

from .fragments import Fragments, put, put_count, put_fragment, put_number, put_significant, size_of
from .types import to_json

_BYTES_A_ROW = 3000
_ID, _TITLE, _SHORT_TITLE, _FOR_EACH = range(4)
NOBODY, _NO_FLAGS = Fragments.of([]), np.zeros(0, bool)


class Answers(NamedTuple):
    """To some queries. Arrays are by prediction."""

    bodies: list[memoryview]
    """Each query's `unknown` and `predictions`, after a comma."""
    queries: Integers
    products: Integers
    abstains: Flags
    inputs: Inputs
    ignored: Ignored
    ranked: Sequence[int]
    """The queries that asked for a list, and not about one product."""
    unlisted: Sequence[str | None] = ()
    """The names of the UNKNOWN products, in turn."""
    explored: Flags | None = None
    propensities: Floats | None = None
    """These two are for lists that explore."""

    def names(self, catalogue: Catalogue) -> list[str | None]:
        others, ids = iter(self.unlisted), catalogue.ids
        return [next(others) if at == UNKNOWN else ids[at] for at in self.products.tolist()]


def as_events(
    answers: Answers,
    events: Sequence[Any],
    sources: Iterable[bytes],
    degraded: Sequence[bool] = (),
    misspelt: Mapping[int, Sequence[str]] | None = None,
) -> list[bytes]:
    """`sources` has for each event the fields that say who answered, each after a comma."""
    ends = [b"}"] * len(events)
    if getattr(events[0], "copied", None):
        ends = [b',"context":%b}' % to_json(event.copied) for event in events]
    ignored = {at: dict(+counts) for at, counts in answers.ignored.items() if counts.total()}
    for at, names in (misspelt or {}).items():
        ignored[at] = dict.fromkeys(names, 1) | ignored.get(at, {})
    for at, counts in ignored.items():
        ends[at] = b'%b,"ignored":%b}' % (ends[at][:-1], to_json(counts))
    for at in compress(range(len(events)), degraded):
        ends[at] = ends[at][:-1] + b',"degraded":true}'
    parts = (
        repeat(b'{"event_id":'),
        [to_json(event.event_id) for event in events],
        repeat(b',"customer_id":'),
        [to_json(event.customer_id) for event in events],
        sources,
        answers.bodies,
        ends,
    )
    return list(map(b"".join, zip(*parts, strict=False)))


def bodies_in(octets: Octets, ends: Integers) -> list[memoryview]:
    whole = octets.data
    return [whole[start:end] for start, end in pairwise(ends.tolist())]


class Texts(NamedTuple):
    """All are escaped, and have no quotes around them unless they are whole parts of JSON."""

    words: Fragments
    labels: int
    attributes: int
    columns: int
    decisions: int
    reasons: int
    phrases: int
    """Where each of those starts among the words. A phrase has two: before a title, and after."""
    products: Fragments
    """Each one's _ID, _TITLE and _SHORT_TITLE. The last two are empty where they add nothing."""
    counts: Integers
    """By product of training, how many ratings it had."""


class PredictionWriter:
    def __init__(
        self,
        catalogue: Catalogue,
        labels: Sequence[str],
        columns: Sequence[str],
        experts: Sequence[tuple[int, str, str]],
        phrases: Sequence[Phrase],
    ) -> None:
        """`columns` has each attribute's, and `experts` each one's id, `when` and `favours`."""
        self._catalogue = catalogue
        parts = [
            list(map(_escaped, labels)),
            list(map(to_json, [*columns, None])),
            list(map(to_json, dict.fromkeys(columns))),
            list(map(to_json, [*DECISIONS, None])),
            [
                b'{"expert":%d,"when":%b,"favours":%b,"weight":'
                % (number, to_json(when), to_json(favours))
                for number, when, favours in experts
            ],
            [half for phrase in phrases for half in _halves(phrase)],
        ]
        firsts = np.cumsum([0, *map(len, parts[:-1])]).tolist()
        words = Fragments.of([word for part in parts for word in part])
        products = Fragments.of(_product_texts(catalogue, range(len(catalogue))))
        counts = catalogue.popularity.round().astype(np.intp)
        self.texts = Texts(words, *firsts, products, counts)  # type: ignore[call-arg]

    def updated(self, catalogue: Catalogue, changed: Integers) -> Self:
        """A copy for a catalogue that differs at these positions, which rise."""
        writer: Self = copy(self)
        before, writer._catalogue = self._catalogue, catalogue
        renamed = [
            at
            for at in changed.tolist()
            if at >= len(before) or _title(before, at) != _title(catalogue, at)
        ]
        if renamed:
            numbers = (_FOR_EACH * np.array(renamed)[:, None] + np.arange(_FOR_EACH)).ravel()
            today = Fragments.of(_product_texts(catalogue, renamed))
            writer.texts = self.texts._replace(products=self.texts.products.updated(numbers, today))
        return writer

    def write(self, lists: Lists) -> Answers:
        entries, described = lists.entries, lists.described
        starts = Fragments.of(list(map(self._start, described))) if described else NOBODY
        explored = _NO_FLAGS if lists.explored is None else lists.explored
        rows = lists.inputs.unknown, entries, lists.scores, lists.verdicts, lists.chosen, explored
        return Answers(
            bodies_in(*written(self.texts, starts, *rows)),
            entries.queries,
            entries.products,
            lists.scores.abstains,
            lists.inputs,
            lists.ignored,
            lists.ranked,
            [each.name for each in entries.unlisted(described)],
            lists.explored,
            entries.chances,
        )

    def _start(self, product: Described) -> bytes:
        catalogue, title = self._catalogue, product.title
        if product.is_listed and not title:
            return b""
        known = product.is_known if catalogue.ids else None
        return to_json({"product": product.name, "title": title or None, "known": known})[:-1]


def _escaped(text: str) -> bytes:
    return to_json(text)[1:-1]


def _halves(phrase: Phrase) -> tuple[bytes, bytes]:
    start = b'{"cause":%b,"text":"%b' % (to_json(phrase.cause), _escaped(phrase.text))
    if phrase.ending is None:
        return start + b'","effect":', b""
    return start, _escaped(phrase.ending) + b'","effect":'


def _title(catalogue: Catalogue, product: int) -> str:
    return catalogue.titles[product] if catalogue.titles else ""


def _product_texts(catalogue: Catalogue, products: Iterable[int]) -> list[bytes]:
    texts: list[bytes] = []
    for at in products:
        name, title = catalogue.ids[at], _title(catalogue, at)
        short = short_title(title or name)
        texts += (
            _escaped(name),
            _escaped(title),
            b"" if short == (title or name) else _escaped(short),
        )
    return texts


@kernel
def written(
    texts: Texts,
    starts: Fragments,
    unknown: FlagTable,
    entries: Entries,
    scores: Scores,
    verdicts: Verdicts,
    chosen: Chosen,
    explored: Flags,
) -> tuple[Octets, Integers]:
    """The queries' bodies, and where each starts and the last ends.

    `starts` has the start of each described product's prediction, unless it is the catalogue's.
    """
    ends, size = np.zeros(len(unknown) + 1, np.intp), _BYTES_A_ROW * (len(entries.queries) + 1)
    while True:
        out = np.empty(size, np.uint8)
        _put_all(out, ends, texts, starts, unknown, entries, scores, verdicts, chosen, explored)
        if ends[-1] <= size:
            return out, ends
        size = 2 * ends[-1]


@routine
def _put_all(
    out: Octets,
    ends: Integers,
    texts: Texts,
    starts: Fragments,
    unknown: FlagTable,
    entries: Entries,
    scores: Scores,
    verdicts: Verdicts,
    chosen: Chosen,
    explored: Flags,
) -> None:
    words, at, row = texts.words, 0, 0
    for query in range(len(unknown)):
        first = at = put(out, at, b',"unknown":[')
        for column in range(unknown.shape[1]):
            if unknown[query, column]:
                at = put_fragment(out, _put_comma(out, at, first), words, texts.columns + column)
        first = at = put(out, at, b'],"predictions":[')
        while row < len(entries.queries) and entries.queries[row] == query:
            at = _put_product(out, _put_comma(out, at, first), texts, starts, entries, row)
            if len(explored):
                at = put(out, at, b',"explored":true' if explored[row] else b',"explored":false')
                at = put_significant(out, put(out, at, b',"propensity":'), entries.chances[row])
            at = _put_figures(out, at, texts, scores, verdicts, row)
            at = _put_reasons(out, put(out, at, b',"reasons":['), texts, scores.reasons, row)
            at = put(out, at, b'],"because":[')
            if scores.because.causes.shape[1]:
                at = _put_because(out, at, texts, scores.because, row, entries.products[row])
            has_choices = len(chosen.logs) > 0
            at = put(out, at, b'],"interest":')
            at = put_significant(out, at, np.exp(chosen.logs[row]) if has_choices else np.nan)
            at = put_number(
                out, put(out, at, b',"score":'), chosen.scores[row] if has_choices else np.nan
            )
            at = _put_whys(out, put(out, at, b',"why":['), texts, chosen.whys, row)
            at, row = put(out, at, b"]}"), row + 1
        ends[query + 1] = at = put(out, at, b"]")


@routine
def _put_comma(out: Octets, at: int, first: int) -> int:
    """Unless this is the `first` place of a list."""
    return put(out, at, b",") if at > first else at


@routine
def _put_product(
    out: Octets, at: int, texts: Texts, starts: Fragments, entries: Entries, row: int
) -> int:
    described, first = entries.described[row], _FOR_EACH * entries.products[row]
    if described != NOTHING and size_of(starts, described):
        at = put_fragment(out, at, starts, described)
    else:
        at = put_fragment(out, put(out, at, b'{"product":"'), texts.products, first + _ID)
        if size_of(texts.products, first + _TITLE):
            at = put_fragment(out, put(out, at, b'","title":"'), texts.products, first + _TITLE)
            at = put(out, at, b'","known":true')
        else:
            at = put(out, at, b'","title":null,"known":true')
    return at if entries.available[row] else put(out, at, b',"available":false')


@routine
def _put_figures(
    out: Octets, at: int, texts: Texts, scores: Scores, verdicts: Verdicts, row: int
) -> int:
    words, likeliest = texts.words, verdicts.ratings[row]
    if likeliest == NOTHING:
        at = put(out, at, b',"rating":null,"probabilities":{')
    else:
        at = put_fragment(out, put(out, at, b',"rating":"'), words, texts.labels + likeliest)
        at = put(out, at, b'","probabilities":{')
    first = at
    for rating in range(scores.probabilities.shape[1]):
        at = put_fragment(
            out, put(out, _put_comma(out, at, first), b'"'), words, texts.labels + rating
        )
        at = put_number(out, put(out, at, b'":'), scores.probabilities[row, rating])
    at = put_number(out, put(out, at, b'},"expected":'), verdicts.expected[row])
    at = put_number(out, put(out, at, b',"ignorance":'), scores.ignorance[row])
    at = put_number(out, put(out, at, b',"satisfaction":'), verdicts.satisfaction[row])
    # The last of each is null.
    decision, question = verdicts.decisions[row], scores.ask_next[row]
    decision += texts.reasons if decision == NOTHING else texts.decisions
    question += texts.columns if question == NOTHING else texts.attributes
    at = put_fragment(out, put(out, at, b',"decision":'), words, decision)
    return put_fragment(out, put(out, at, b',"ask_next":'), words, question)


@routine
def _put_reasons(out: Octets, at: int, texts: Texts, reasons: Reasons, row: int) -> int:
    first = at
    for rank in range(reasons.counts[row]):
        expert = texts.reasons + reasons.experts[row, rank]
        at = put_fragment(out, _put_comma(out, at, first), texts.words, expert)
        at = put(out, put_number(out, at, reasons.weights[row, rank]), b"}")
    return at


@routine
def _put_because(
    out: Octets, at: int, texts: Texts, because: Because, row: int, product: int
) -> int:
    causes, others = because.causes[row], because.other_counts[row]
    rest = causes[HISTORY]
    for rank in range(because.counts[row]):
        rated, rating = because.products[row, rank], because.ratings[row, rank]
        at = put(out, at, b'{"cause":"rating","text":"you rated ')
        at = put(out, _put_title(out, at, texts.products, rated, _TITLE), b" ")
        at = put(out, put_fragment(out, at, texts.words, texts.labels + rating), b'","effect":')
        at = put_number(out, at, because.effects[row, rank])
        at, rest = (
            put(out, _put_subject(out, at, texts, rated, rating), b","),
            rest - because.effects[row, rank],
        )
    if others:
        at = put(out, at, b'{"cause":"other ratings","text":"your ')
        if others == 1:
            at = put(out, at, b"one other rating")
        else:
            at = put(out, put_count(out, put(out, at, b"other "), others), b" ratings")
        at = put(out, put_number(out, put(out, at, b'","effect":'), rest), b"},")
    count = texts.counts[product] if UNKNOWN < product < len(texts.counts) else 0
    at = put(out, at, b'{"cause":"reputation","text":"')
    if count:
        at = put_count(out, put(out, at, b"its reputation, from "), count)
        at = put(out, at, b" rating" if count == 1 else b" ratings")
    else:
        at = put(out, at, b"it is new, and like others that were rated")
    at = put_number(out, put(out, at, b'","effect":'), causes[REPUTATION])
    at = put(out, at, b'},{"cause":"profile","text":"the taste of customers like you","effect":')
    at = put_number(out, at, causes[PROFILE])
    at = put(out, at, b'},{"cause":"experts","text":"what the experts expect","effect":')
    at = put_number(out, at, causes[EXPERTS])
    if abs(causes[LIMIT]) >= LEAST_SHOWN:
        at = put(out, at, b'},{"cause":"limit","text":"the scale ends here","effect":')
        at = put_number(out, at, causes[LIMIT])
    return put(out, at, b"}")


@routine
def _put_whys(out: Octets, at: int, texts: Texts, whys: Whys, row: int) -> int:
    first = at
    for part in range(whys.starts[row], whys.starts[row + 1]):
        phrase, product = texts.phrases + 2 * whys.phrases[part], whys.products[part]
        at = put_fragment(out, _put_comma(out, at, first), texts.words, phrase)
        if size_of(texts.words, phrase + 1):
            at = _put_title(out, at, texts.products, product, _SHORT_TITLE)
            at = put_fragment(out, at, texts.words, phrase + 1)
        at = put_number(out, at, whys.effects[part])
        at = _put_subject(out, at, texts, product, whys.ratings[part])
    return at


@routine
def _put_title(out: Octets, at: int, products: Fragments, product: int, wanted: int) -> int:
    """Or else the text before that, and at last its id."""
    while wanted > _ID and not size_of(products, _FOR_EACH * product + wanted):
        wanted -= 1
    return put_fragment(out, at, products, _FOR_EACH * product + wanted)


@routine
def _put_subject(out: Octets, at: int, texts: Texts, product: int, rating: int) -> int:
    """The end of a reason. Either may be NOTHING."""
    if product != NOTHING:
        at = put_fragment(out, put(out, at, b',"product":"'), texts.products, _FOR_EACH * product)
        if rating != NOTHING:
            at = put_fragment(
                out, put(out, at, b'","rating":"'), texts.words, texts.labels + rating
            )
        at = put(out, at, b'"')
    return put(out, at, b"}")
