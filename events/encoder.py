"""Writes lists as prediction events, a column at a time.

Building and encoding an object for each prediction and reason would be a quarter of a worker's
time. So every possible part is encoded once, and a prediction is its parts joined. The tests hold
the result to `PredictionEvent`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import compress, islice, pairwise, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from needrate.common.arrays import Flags, Floats
from needrate.common.lookup import UNKNOWN
from needrate.recommend.catalogue import Catalogue
from needrate.recommend.explaining import Because, Reasons
from needrate.recommend.objective import DECISIONS, STEPS, in_steps
from needrate.recommend.recommender import Lists
from needrate.recommend.scores import EXPERTS, LIMIT, NOTHING, PROFILE, REPUTATION
from needrate.recommend.why import PINNED

from .types import to_json

Parts = Iterable[bytes]
"""One part of each row's JSON."""


def _encoded(values: Iterable[object], template: bytes = b"%b") -> NDArray[Any]:
    return np.array([template % to_json(value) for value in values], object)


_FIGURES = _encoded(number / STEPS for number in range(STEPS + 1))
_WEIGHTS = np.array([*(figure + b"}" for figure in _FIGURES), b""], object)
_DECISIONS = _encoded([*DECISIONS, None], b',"decision":%b')
_WITHOUT_CHOICES = _encoded([[], [PINNED]], b'],"interest":null,"score":null,"why":%b}')


class _Products(dict[int, bytes]):
    """How each product's prediction starts. A large catalogue may change before most are used."""

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__({UNKNOWN: b""})
        self._catalogue = catalogue

    def __missing__(self, position: int) -> bytes:
        catalogue = self._catalogue
        title = catalogue.titles[position] if catalogue.titles else None
        return self.setdefault(position, _product(catalogue.ids[position], title, True))


class PredictionWriter:
    def __init__(
        self,
        catalogue: Catalogue,
        labels: Sequence[str],
        columns: Sequence[str],
        experts: Sequence[tuple[int, str, str]],
    ) -> None:
        """`columns` has each attribute's, and `experts` each one's id, `when` and `favours`."""
        self._has_products, self._products = bool(catalogue), _Products(catalogue)
        self._counts = np.append(catalogue.popularity, 0).round().astype(np.intp)
        self._rated = lru_cache(1 << 16)(partial(_past_rating, catalogue, labels))
        names = list(dict.fromkeys(columns))
        self._unknown = [_subsets(names[at : at + 8]) for at in range(0, len(names), 8)]
        self._labels = [*_encoded(labels[:1], b"%b:"), *_encoded(labels[1:], b",%b:")]
        # Position -1 of each table serves for no rating, nothing to ask, or no further reason.
        self._ratings = _encoded([*labels, None], b',"rating":%b,"probabilities":{')
        self._questions = _encoded([*columns, None], b',"ask_next":%b,"reasons":[')
        reasons = [
            b'{"expert":%d,"when":%b,"favours":%b,"weight":'
            % (expert, to_json(when), to_json(favours))
            for expert, when, favours in experts
        ]
        self._first_reasons = np.array([*reasons, b""], object)
        self._later_reasons = np.array([*(b"," + reason for reason in reasons), b""], object)

    def write(
        self,
        lists: Lists,
        events: Sequence[Any],
        sources: Parts,
        degraded: Sequence[bool] = (),
        misspelt: Mapping[int, Sequence[str]] | None = None,
    ) -> list[bytes]:
        """`sources` has for each event the fields that say who answered, each after a comma."""
        rows, queries = self._predictions(lists), lists.entries.queries
        if not np.array_equal(queries, np.arange(len(events))):
            starts, each = queries.searchsorted(np.arange(len(events) + 1)).tolist(), _joined(rows)
            rows = [[b",".join(each[start:end]) for start, end in pairwise(starts)]]
        ends: Parts = repeat(b"]}")
        if getattr(events[0], "copied", None):
            ends = [b'],"context":%b}' % to_json(event.copied) for event in events]
        ignored = {at: dict(counts) for at, counts in lists.ignored.items()}
        for at, names in (misspelt or {}).items():
            ignored[at] = dict.fromkeys(names, 1) | ignored.get(at, {})
        if ignored or any(degraded):
            ends = list(islice(ends, len(events)))
            for at, counts in ignored.items():
                ends[at] = b'%b,"ignored":%b}' % (ends[at][:-1], to_json(counts))
            for at in compress(range(len(events)), degraded):
                ends[at] = ends[at][:-1] + b',"degraded":true}'
        parts = [
            repeat(b'{"event_id":'),
            [to_json(event.event_id) for event in events],
            repeat(b',"customer_id":'),
            [to_json(event.customer_id) for event in events],
            sources,
            repeat(b',"unknown":['),
            *self._unknown_names(lists.inputs.unknown),
            repeat(b'],"predictions":['),
            *rows,
            ends,
        ]
        return _joined(parts)

    def _unknown_names(self, flags: Flags) -> list[Parts]:
        """Each row's names, eight columns a part, from flags of shape (rows, columns)."""
        parts: list[Parts] = []
        follows = np.zeros(len(flags), np.intp)
        for octets, table in zip(np.packbits(flags.T, axis=0), self._unknown, strict=True):
            if octets.any():
                parts.append(table[follows, octets].tolist())
                follows |= octets > 0
        return parts

    def _predictions(self, lists: Lists) -> list[Parts]:
        scores, null = lists.scores, repeat(b"null")
        parts: list[Parts] = [self._starts(lists), self._ratings[lists.ratings].tolist()]
        for label, figures in zip(self._labels, _figures(scores.probabilities.T), strict=True):
            parts += repeat(label), figures
        parts += (
            repeat(b'},"expected":'),
            null if lists.expected is None else _numbers(lists.expected),
            repeat(b',"ignorance":'),
            _figures(scores.ignorance),
            repeat(b',"satisfaction":'),
            null if lists.satisfaction is None else _figures(lists.satisfaction),
            _DECISIONS[lists.decisions].tolist(),
            self._questions[scores.ask_next].tolist(),
            *self._reasons(lists.reasons),
        )
        parts.append(repeat(b'],"because":['))
        if lists.because is not None:
            parts += self._causes(lists, lists.because)
        if (chosen := lists.chosen) is None:
            return [*parts, _WITHOUT_CHOICES[lists.entries.pinned.view(np.int8)].tolist()]
        rows = zip(chosen.interests.tolist(), _numbers(chosen.scores), chosen.whys, strict=True)
        ends = [
            b'],"interest":%.6g,"score":%b,"why":%b}' % (interest, score, to_json(why))
            for interest, score, why in rows
        ]
        return [*parts, ends]

    def _starts(self, lists: Lists) -> Parts:
        entries = lists.entries
        starts = list(map(self._products.__getitem__, entries.products.tolist()))
        for row in np.flatnonzero(
            (entries.products == UNKNOWN) | entries.titles.astype(bool)
        ).tolist():
            known = bool(entries.known[row]) if self._has_products else None
            starts[row] = _product(entries.names[row], entries.titles[row], known)
        for row in np.flatnonzero(~entries.available).tolist():
            starts[row] += b',"available":false'
        if lists.explored is None:
            return starts
        rows = zip(starts, lists.explored.tolist(), entries.chances.tolist(), strict=True)
        return [
            b'%b,"explored":%b,"propensity":%.6g' % (start, to_json(explored), chance)
            for start, explored, chance in rows
        ]

    def _reasons(self, reasons: Reasons) -> Iterator[Parts]:
        steps = np.where(reasons.experts == NOTHING, NOTHING, in_steps(reasons.weights))
        for rank, weights in enumerate(_WEIGHTS[steps].tolist()):
            texts = self._later_reasons if rank else self._first_reasons
            yield texts[reasons.experts[rank]].tolist()
            yield weights

    def _causes(self, lists: Lists, because: Because) -> Iterator[Parts]:
        effects, shown = lists.scores.effects, because.shown
        if len(because.effects):
            texts = map(self._rated, shown.products.tolist(), shown.ratings.tolist())
            each = list(map(bytes.__mod__, texts, _numbers(because.effects)))
            ends = [0, *shown.counts.cumsum().tolist()]
            yield [b"".join(each[start:end]) for start, end in pairwise(ends)]
            rest = zip(because.other_counts.tolist(), _numbers(because.other_effects), strict=True)
            yield [b"%b%b}," % (_others(count), effect) if count else b"" for count, effect in rest]
        yield map(_reputation, self._counts[lists.entries.products].tolist())
        yield _numbers(effects[:, REPUTATION])
        yield from (repeat(_PROFILE), _numbers(effects[:, PROFILE]))
        yield from (repeat(_EXPERTS), _numbers(effects[:, EXPERTS]))
        limits, limited = [b"}"] * len(effects), np.flatnonzero(because.is_limited)
        for row, effect in zip(limited.tolist(), _numbers(effects[limited, LIMIT]), strict=True):
            limits[row] = b"}%b%b}" % (_LIMIT, effect)
        yield limits


def _cause(cause: str, text: str) -> bytes:
    return b'{"cause":%b,"text":%b,"effect":' % (to_json(cause), to_json(text))


def _ratings(count: int) -> str:
    return f"{count:,} rating{'s' * (count != 1)}"


@lru_cache(1 << 12)
def _reputation(count: int) -> bytes:
    text = (
        f"its reputation, from {_ratings(count)}"
        if count
        else "it is new, and like others that were rated"
    )
    return _cause("reputation", text)


@lru_cache(1 << 12)
def _others(count: int) -> bytes:
    return _cause(
        "other ratings", f"your other {_ratings(count)}" if count > 1 else "your one other rating"
    )


_PROFILE = b"}," + _cause("profile", "the taste of customers like you")
_EXPERTS = b"}," + _cause("experts", "what the experts expect")
_LIMIT = b"," + _cause("limit", "the scale ends here")


def _past_rating(catalogue: Catalogue, labels: Sequence[str], product: int, rating: int) -> bytes:
    """A template that lacks only its effect."""
    start = _cause("rating", f"you rated {catalogue.title(product)} {labels[rating]}")
    end = b',"product":%b,"rating":%b},' % (
        to_json(catalogue.ids[product]),
        to_json(labels[rating]),
    )
    return start.replace(b"%", b"%%") + b"%b" + end.replace(b"%", b"%%")


def _product(name: str | None, title: str | None, known: bool | None) -> bytes:
    return to_json({"product": name, "title": title or None, "known": known})[:-1]


def _subsets(names: list[str]) -> NDArray[Any]:
    """Shape (2, 256): the names that a byte's bits select, to begin a list and to go on with it."""
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).tolist()
    lists = [to_json(list(compress(names, chosen)))[1:-1] for chosen in bits]
    return np.array([lists, [listed and b"," + listed for listed in lists]], object)


def _figures(shares: Floats) -> Any:
    return _FIGURES[in_steps(shares)].tolist()


def _joined(parts: Iterable[Parts]) -> list[bytes]:
    return list(map(b"".join, zip(*parts, strict=False)))


def _numbers(numbers: Floats) -> list[bytes]:
    """With four decimals, and never as -0.0."""
    return to_json((numbers.round(4) + 0.0).tolist())[1:-1].split(b",")[: len(numbers)]
