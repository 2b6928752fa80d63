"""Measures a trained model's lists on a table of what customers went on to choose."""

from dataclasses import fields, replace

import numpy as np

from needrate.models import Model
from needrate.models.document import ListQuality
from needrate.tables.table import Table
from needrate.trainer.choices.questions import Question, Questions, next_steps, wanted_in
from needrate.trainer.choices.timeline import Timeline, pooled
from needrate.trainer.dataset.known_log import KnownLog
from needrate.trainer.dataset.log import Log
from needrate.trainer.dataset.sources import Tables

from .list_quality import list_quality

_MOST_LISTS = 2000


def lists_on(
    model: Model, tables: Tables, earlier: Table | None
) -> tuple[ListQuality | None, list[str]]:
    """And notes. With times, each step is asked for; without, all of a customer's rows at once."""
    tested = KnownLog.of(model, tables)
    log, notes = tested.log, tested.notes
    if earlier:
        past = KnownLog.of(model, replace(tables, ratings=earlier, is_excerpt=True))
        log = _joined(tested, past)
    log, heads = pooled(log, model.document)
    timeline = Timeline.of(log, model.document.ratings.satisfying())
    is_tested = timeline.profiles < len(tested.log.levels)
    is_wanted = is_tested.copy()
    is_wanted[is_tested] = wanted_in(timeline.where(is_tested), enough=1)
    if timeline.end is not None and not np.isnan(timeline.actions.times[is_tested]).all():
        asked = next_steps(timeline, is_wanted, is_tested, 0)
    else:
        by_customer = np.split(np.arange(len(is_tested)), timeline.actions.counts.cumsum()[:-1])
        asked = [Question(rows[~is_tested[rows]], rows[is_tested[rows]]) for rows in by_customer]
    questions = Questions.of(timeline, asked, is_wanted)
    if not questions.pasts.counts.any():
        notes.append("Lists are measured for new customers only; give their past with --history")
    questions = questions.take(np.sort(questions.draws.argsort(kind="stable")[:_MOST_LISTS]))
    return list_quality(
        model, questions, log.levels.astype(np.intp), heads == np.arange(len(heads))
    ), notes


def _joined(tested: KnownLog, past: KnownLog) -> Log:
    """The tested rows keep their profiles' positions, and so can be told from the others."""
    first, second = tested.log, past.log
    numbers = {name: at for at, name in enumerate(tested.customers) if name}
    known = [
        numbers.get(name or "", len(first.draws) + at) for at, name in enumerate(past.customers)
    ]
    second = replace(
        second,
        customers=np.array(known, np.int32)[second.customers],
        orders=np.where(second.orders < 0, second.orders, second.orders + first.orders.max() + 1),
        profiles=second.profiles + len(first.levels),
    )
    logs = [
        replace(log, times=np.full(len(log), -np.inf)) if log.times is None else log
        for log in (first, second)
    ]
    return Log(*(np.concatenate([getattr(log, part.name) for log in logs]) for part in fields(Log)))
