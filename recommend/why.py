"""Explain a score: its parts in words, with one that a shopper may be shown first."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from needrate.common.arrays import Floats, FloatTable, Integers, IntegerTable
from needrate.common.kernels import kernel, routine
from needrate.common.ordering import keep_largest

from .candidates import Entries
from .objective import effect_of
from .query import AGAIN, BESTSELLERS, TOGETHER, TRENDING
from .scores import LEAST_SHOWN, NOTHING

_LONGEST_TITLE = 70
_LEAST_PERSONAL = 0.1
"""A past or an expert that adds less than this is not why a product is in the list."""

Cause = Literal[
    "anchor",
    "other anchors",
    "activity",
    "again",
    "other activity",
    "experts",
    "popularity",
    "satisfaction",
    "pin",
    "boost",
    "rotation",
    "baseline",
]


class Why(Struct, gc=False, omit_defaults=True):
    """One part of the score. A prediction's effects add up to it."""

    cause: Cause
    text: str
    effect: float
    product: str | None = None
    rating: str | None = None


VIEWED, CARTED, BOUGHT, LIKED, REGRETTED = range(5)
"""A *deed* is the most telling thing that a customer did with a product."""
OFTEN = 5
"""The deed of an anchor that customers often bought with the product."""

CHOSEN, SOLD, POPULAR, POPULAR_THIS_WEEK, IS_LATE = (1 << bit for bit in range(5))
"""The bits of a *standing*: all that may truly be said of a product's popularity."""


class Phrase(NamedTuple):
    """With an `ending`, a product's title comes between the text and that."""

    cause: Cause
    text: str
    ending: str | None = None


_PHRASES: list[Phrase] = []


def _phrases(cause: Cause, *texts: str) -> int:
    """Numbers them in turn, and gives the first's number."""
    for text, mark, ending in (each.partition("{}") for each in texts):
        _PHRASES.append(Phrase(cause, text, ending if mark else None))
    return len(_PHRASES) - len(texts)


_BECAUSE = _phrases(
    "activity",
    "Because you viewed {}",
    "Because you added {} to your cart",
    "Because you bought {}",
    "Because you liked {}",
)
_AGAIN = _phrases(
    "again",
    "You viewed this",
    "You added this to your cart",
    "You bought this before",
    "You liked this before",
)
"""These two are by deed."""
_OTHER_ACTIVITY = _phrases("other activity", "The rest of your activity")
_SIMILAR = _phrases("anchor", "Similar to {}")
_GOES_WITH = _phrases("anchor", "Goes with {}")
_OFTEN_WITH = _phrases("anchor", "Often bought with {}")
_OTHER_ANCHORS = _phrases("other anchors", "The rest of your selection")
_NEW = _phrases("popularity", "Something new to try")
_SURGING = _phrases("popularity", "Selling fast right now")
_BESTSELLER = _phrases("popularity", "A bestseller")
_TRENDING = _phrases("popularity", "Popular this week", "Popular lately")
_POPULAR = _phrases("popularity", "Often viewed", "A popular choice")
_CHOSEN = _phrases("popularity", "Viewed by other customers", "Chosen by other customers")
_LESS_POPULAR = _phrases("experts", "Less popular with customers like you")
_PINNED = _phrases("pin", "Featured by the shop")
_PROMOTED = _phrases("boost", "Promoted by the shop")
_HELD_BACK = _phrases("boost", "Held back by the shop")
_PASSED_OVER = _phrases("rotation", "You have seen it several times")
_BASELINE = _phrases("baseline", "An average product's share of your interest")
_SATISFIED = len(_PHRASES)
_LIKE_YOU = _SATISFIED + 100

_PAST, _EXPERTS, _POPULARITY, _ANCHORS, _NO_PART = range(5)
_MOST_OTHER_PARTS = 9


def phrases(whens: Sequence[str], of_returns: bool) -> list[Phrase]:
    """Those that `Whys` numbers, for a model whose experts on choices have these conditions."""
    outcome = "keep it" if of_returns else "be satisfied"
    return [
        *_PHRASES,
        *(Phrase("satisfaction", f"You are {share}% likely to {outcome}") for share in range(100)),
        *(Phrase("experts", f"Popular with customers like you ({when})") for when in whens),
    ]


def short_title(title: str) -> str:
    if len(title) > _LONGEST_TITLE:
        return title[:_LONGEST_TITLE].rsplit(" ", 1)[0].rstrip(" ,;:|-–") + "…"
    return title


class Credits(NamedTuple):
    """By row, what some earlier products add to its interest. The strongest are named."""

    totals: Floats
    regrets: Floats
    """The part of the total that comes from what the customer regrets."""
    counts: Integers
    products: IntegerTable
    deeds: IntegerTable
    ratings: IntegerTable
    effects: FloatTable


class Logits(NamedTuple):
    """By row, the parts of its interest. The rest is a baseline."""

    kinds: Integers
    """Of its list, as a position in LIST_KINDS."""
    popularity: Floats
    """Beside the average product's."""
    standings: Integers
    surges: Floats
    """The part of `popularity` that comes from selling more now than in training."""
    by_experts: Floats
    experts: Integers
    """The necessary one that lifts it most, or NOTHING unless they lift it in all."""
    past: Credits
    anchors: Credits


class Whys(NamedTuple):
    """Each row's are together, in the order in which they are shown."""

    starts: Integers
    phrases: Integers
    effects: Floats
    products: Integers
    ratings: Integers
    """These two may be NOTHING."""


@kernel
def no_credits(rows: int, most: int) -> Credits:
    sums, named = np.zeros((2, rows)), np.empty((3, rows, most), np.intp)
    counts, effects = np.zeros(rows, np.intp), np.empty((rows, most))
    return Credits(sums[0], sums[1], counts, named[0], named[1], named[2], effects)


@routine
def credit(
    credits: Credits,
    row: int,
    effects: Floats,
    products: Integers,
    deeds: Integers,
    ratings: Integers,
    again: int,
) -> None:
    """The four arrays are by past product. `again` is one that is the reason, whatever it adds."""
    sizes, places, count = credits.effects[row], credits.products[row], 0
    for at in range(len(effects)):
        credits.totals[row] += effects[at]
        if deeds[at] == REGRETTED:
            credits.regrets[row] += effects[at]
        elif products[at] == again and effects[at]:
            count = keep_largest(sizes, places, count, np.inf, at)
        elif effects[at] >= LEAST_SHOWN:
            count = keep_largest(sizes, places, count, effects[at], at)
    credits.counts[row] = count
    for rank in range(count):
        at = places[rank]
        sizes[rank], places[rank] = effects[at], products[at]
        credits.deeds[row, rank], credits.ratings[row, rank] = deeds[at], ratings[at]


@kernel
def no_whys(rows: int, most: int) -> Whys:
    """With room for this many in all."""
    whole = np.empty((3, most), np.intp)
    return Whys(np.zeros(rows + 1, np.intp), whole[0], np.empty(most), whole[1], whole[2])


@kernel
def pins_alone(entries: Entries) -> Whys:
    """For a model without choices."""
    whys = no_whys(len(entries.pinned), len(entries.pinned))
    for row in range(len(entries.pinned)):
        whys.starts[row + 1] = whys.starts[row]
        if entries.pinned[row]:
            _add(whys, row, _PINNED, 0.0)
    return whys


@kernel
def explained(
    entries: Entries, logs: Floats, logits: Logits, satisfaction: Floats, power: float
) -> Whys:
    """`logs` are those of the rows' interests. With no `satisfaction`, it has no part."""
    past, anchors = logits.past, logits.anchors
    widest = past.effects.shape[1] + anchors.effects.shape[1] + _MOST_OTHER_PARTS
    whys = no_whys(len(logs), len(logs) * widest)
    for row in range(len(logs)):
        whys.starts[row + 1], boost = whys.starts[row], entries.boosts[row]
        # What the shop pushed says so first, so that it never passes for the customer's taste.
        if entries.pinned[row]:
            _add(whys, row, _PINNED, 0.0)
        if boost >= LEAST_SHOWN:
            _add(whys, row, _PROMOTED, boost)
        for part in _order(logits, row):
            if part == _PAST:
                _add_past(whys, row, past, entries.products[row])
            elif part == _POPULARITY:
                _add(whys, row, _standing(logits, row), logits.popularity[row])
            elif part == _ANCHORS:
                _add_anchors(whys, row, anchors, logits.kinds[row] == TOGETHER)
            elif part == _EXPERTS and abs(logits.by_experts[row]) >= LEAST_SHOWN:
                expert = logits.experts[row]
                phrase = _LESS_POPULAR if expert == NOTHING else _LIKE_YOU + expert
                _add(whys, row, phrase, logits.by_experts[row])
        if len(satisfaction):
            # Nothing is certain, so the words never round to 0% or 100%.
            share = min(max(int(np.rint(100 * satisfaction[row])), 1), 99)
            _add(whys, row, _SATISFIED + share, effect_of(satisfaction[row], power))
        if boost <= -LEAST_SHOWN:
            _add(whys, row, _HELD_BACK, boost)
        if entries.sinkings[row]:
            _add(whys, row, _PASSED_OVER, entries.sinkings[row])
        known = logits.popularity[row] + logits.by_experts[row] + past.totals[row]
        _add(whys, row, _BASELINE, logs[row] - known - anchors.totals[row])
    return whys


@routine
def _order(logits: Logits, row: int) -> tuple[int, int, int, int, int]:
    past, anchors, kind = logits.past, logits.anchors, logits.kinds[row]
    by_experts, surge = logits.by_experts[row], logits.surges[row]
    # Where what they regret does most, naming another product would mislead.
    least = max(_LEAST_PERSONAL, by_experts, surge, 2 * past.regrets[row])
    first, second, third = _POPULARITY, _PAST, _EXPERTS
    if kind != TRENDING and kind != BESTSELLERS:
        if past.counts[row] and (kind == AGAIN or past.totals[row] >= least):
            first, second, third = _PAST, _EXPERTS, _POPULARITY
        elif by_experts >= max(_LEAST_PERSONAL, surge) and logits.experts[row] != NOTHING:
            first, second, third = _EXPERTS, _PAST, _POPULARITY
    leads = anchors.counts[row] > 0 and anchors.effects[row, 0] >= _LEAST_PERSONAL
    return _ANCHORS if leads else _NO_PART, first, second, third, _NO_PART if leads else _ANCHORS


@routine
def _standing(logits: Logits, row: int) -> int:
    standing = logits.standings[row]
    is_sold = standing & SOLD != 0
    if logits.surges[row] >= LEAST_SHOWN:
        return _SURGING
    if not standing & CHOSEN:
        return _NEW
    if logits.kinds[row] == BESTSELLERS and is_sold and standing & POPULAR:
        return _BESTSELLER
    if standing & POPULAR_THIS_WEEK:
        return int(_TRENDING + (standing & IS_LATE != 0))
    return int((_POPULAR if standing & POPULAR else _CHOSEN) + is_sold)


@routine
def _add_past(whys: Whys, row: int, past: Credits, product: int) -> None:
    """What they did with this very product comes first."""
    rest = past.totals[row]
    for is_again in (True, False):
        for rank in range(past.counts[row]):
            earlier, deed = past.products[row, rank], past.deeds[row, rank]
            if (earlier == product) == is_again:
                at = _add(
                    whys, row, deed + (_AGAIN if is_again else _BECAUSE), past.effects[row, rank]
                )
                whys.products[at] = earlier
                whys.ratings[at] = past.ratings[row, rank] if deed == LIKED else NOTHING
                rest -= past.effects[row, rank]
    if abs(rest) >= LEAST_SHOWN:
        _add(whys, row, _OTHER_ACTIVITY, rest)


@routine
def _add_anchors(whys: Whys, row: int, anchors: Credits, is_together: bool) -> None:
    rest = anchors.totals[row]
    for rank in range(anchors.counts[row]):
        phrase = _GOES_WITH if is_together else _SIMILAR
        phrase = _OFTEN_WITH if anchors.deeds[row, rank] == OFTEN else phrase
        at = _add(whys, row, phrase, anchors.effects[row, rank])
        whys.products[at] = anchors.products[row, rank]
        rest -= anchors.effects[row, rank]
    if abs(rest) >= LEAST_SHOWN:
        _add(whys, row, _OTHER_ANCHORS, rest)


@routine
def _add(whys: Whys, row: int, phrase: int, effect: float) -> int:
    at: int = whys.starts[row + 1]
    whys.phrases[at], whys.effects[at] = phrase, effect
    whys.products[at] = whys.ratings[at] = NOTHING
    whys.starts[row + 1] = at + 1
    return at
