"""An *exam* asks models for the latest choices in a log, which none of them was trained on.

Customers choose what they are shown, and the live model did the showing. So each list is also
marked without the products that were shown to its customer.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.common.kinds import CART, KINDS, PURCHASE, VIEW
from needrate.common.values import Names
from needrate.models import Model
from needrate.rollout.journal import JOIN_MS
from needrate.trainer.choices.questions import VISIT_SECONDS
from needrate.trainer.dataset.sources import Tables

from .list_quality import TOP, ndcg

FEWEST_QUESTIONS = 30

Showings = Mapping[str, Sequence[tuple[float, Sequence[str]]]]
"""By customer, the time in Unix seconds and the products of each list that they were shown."""

_HELD_SHARE = 0.1
_ENOUGH_QUESTIONS = 200
_MOST_QUESTIONS = 1500
_LONGEST_PAST = 300
_MOST_SHOWN = 90


@dataclass(frozen=True)
class TimedLog:
    """Tables whose rows are in order of time, and what each row says."""

    tables: Tables
    time_column: str
    customers: list[str]
    """For a guest, their order, if any."""
    products: list[str]
    kinds: Integers
    """Positions in KINDS, or negative for a row that counts for nothing."""
    orders: list[str]
    ratings: list[str]
    times: Floats
    """Minus infinity for an exported row with no time."""


class Question(NamedTuple):
    customer: str
    time: float
    profile: dict[str, str]
    past: list[dict[str, Any]]
    wanted: list[str]
    shown: tuple[str, ...] = ()


class Marks(NamedTuple):
    lists: list[list[str]]
    overall: Floats
    """Each list's NDCG@10."""
    unshown: Floats
    """The same among the products that were not shown, or NaN if none of those was chosen."""


@dataclass(frozen=True)
class Exam:
    """One question for each customer, so that none can steer it."""

    questions: list[Question]
    begins: float
    """A model may be trained on the rows before this time."""

    @classmethod
    def of(cls, log: TimedLog, live: Model, since: float) -> Self | None:
        """Of the choices after this time. None if too few customers have made one."""
        for kind in PURCHASE, CART, VIEW:
            if len(latest := _latest_choices(log, live, since, kind)) >= 2 * FEWEST_QUESTIONS:
                break
        else:
            return None
        count = max(int(_HELD_SHARE * len(latest)), min(_ENOUGH_QUESTIONS, len(latest) // 2))
        asked = sorted(latest, key=latest.__getitem__)[-min(count, _MOST_QUESTIONS) :]
        rows: dict[str, list[int]] = {customer: [] for customer in asked}
        for row, customer in enumerate(log.customers):
            if customer in rows and log.kinds[row] >= 0 and log.products[row]:
                rows[customer].append(row)
        profile_of = _profiles(log, live)
        questions = [_question(log, live, rows[name], latest[name], profile_of) for name in asked]
        return cls(questions, questions[0].time)

    def after(self, showings: Showings) -> Self:
        """With what each customer had been shown in the day before their choice."""

        def shown(question: Question) -> tuple[str, ...]:
            lists = sorted(showings.get(question.customer, ()), reverse=True)
            recent = (each for time, each in lists if 0 <= question.time - time <= JOIN_MS / 1000)
            return tuple({product: None for each in recent for product in each})[:_MOST_SHOWN]

        questions = [question._replace(shown=shown(question)) for question in self.questions]
        return replace(self, questions=questions)

    def marks(self, model: Model, family: Callable[[str], str]) -> Marks:
        """A product is as good as any variant of it."""
        marks = Marks([], np.zeros(len(self.questions)), np.full(len(self.questions), np.nan))
        for at, question in enumerate(self.questions):
            wanted, shown = (set(map(family, each)) for each in (question.wanted, question.shown))
            top = TOP + len(shown)
            (answer,) = model.predict(
                [question.profile], activity=question.past, top=top, reasons=0
            )
            listed = [family(prediction["product"]) for prediction in answer["predictions"]]
            marks.lists.append(listed[:TOP])
            marks.overall[at] = _ndcg(listed, wanted)
            if wanted - shown:
                marks.unshown[at] = _ndcg(
                    [each for each in listed if each not in shown], wanted - shown
                )
        return marks


def _ndcg(listed: list[str], wanted: set[str]) -> float:
    return float(ndcg([np.array(listed[:TOP], str)], [np.array(sorted(wanted), str)])[0])


def _is_choice(log: TimedLog, live: Model, row: int, kind: int) -> bool:
    ratings = live.document.ratings
    is_regretted = log.ratings[row] in ratings.labels and log.ratings[row] not in ratings.satisfied
    return bool(log.kinds[row] == kind and log.products[row] and not is_regretted)


def _latest_choices(log: TimedLog, live: Model, since: float, kind: int) -> dict[str, int]:
    """By customer, the row."""
    rows = range(int(log.times.searchsorted(since, "right")), len(log.times))
    return {
        log.customers[row]: row
        for row in rows
        if log.customers[row] and _is_choice(log, live, row, kind)
    }


def _question(
    log: TimedLog,
    live: Model,
    rows: list[int],
    last: int,
    profile_of: Callable[[int], dict[str, str]],
) -> Question:
    """For the order that has the `last` of a customer's `rows`."""
    order, time, kind = log.orders[last], log.times[last], log.kinds[last]
    step = [row for row in rows if log.times[row] == time or (order and log.orders[row] == order)]
    chosen = [row for row in step if _is_choice(log, live, row, kind)]
    wanted = {log.products[row] for row in chosen}
    # A list is no use once they have found the product, so ask before their first look at it.
    leads = [
        row
        for row in rows
        if log.kinds[row] < kind
        and log.products[row] in wanted
        and log.times[row] >= time - VISIT_SECONDS
    ]
    first = min(step + leads)
    past = [
        {
            "product": log.products[row],
            "kind": KINDS[log.kinds[row]],
            "time": float(log.times[row]) if np.isfinite(log.times[row]) else None,
            "order": log.orders[row] or None,
            "rating": log.ratings[row] or None,
        }
        for row in [row for row in rows if row < first][-_LONGEST_PAST:]
    ]
    return Question(log.customers[last], float(time), profile_of(last), past, sorted(wanted))


def _profiles(log: TimedLog, live: Model) -> Callable[[int], dict[str, str]]:
    """Gives what a row, or else the customer table, says of the row's customer."""
    table, customers = log.tables.ratings, log.tables.customers
    columns = live.document.profile_columns
    known = defaultdict[str, dict[str, str]](dict)
    if customers and (key := Names(customers.columns).find(live.document.customer_column or "")):
        known.update((row.get(key, ""), row) for row in customers.to_dicts())
    own = {
        name: table.columns[found] for name in columns if (found := Names(table.columns).find(name))
    }

    def profile_of(row: int) -> dict[str, str]:
        stored = known[log.customers[row]]
        find = Names(stored).find
        given = {name: stored[found] for name in columns if (found := find(name))}
        return given | {name: cells[row] for name, cells in own.items() if cells[row]}

    return profile_of
