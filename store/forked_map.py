"""`map` over several processes, which holds only a few results at a time."""

import gc
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from needrate.common.errors import NeedrateError

Task = TypeVar("Task")
Result = TypeVar("Result")

_TASKS_A_PROCESS = 2

_work: Callable[[Any], Any]


def forked_map(
    work: Callable[[Task], Result], tasks: Iterable[Task], processes: int
) -> Generator[Result]:
    """In order. Forks inherit `work`, so they share the memory of any model that it holds."""
    gc.freeze()  # A collection would touch every object, and so copy its page.
    forks = multiprocessing.get_context("fork")
    pool, pending = ProcessPoolExecutor(processes, forks, _start, (work,)), deque[Future[Result]]()
    try:
        for task in tasks:
            pending.append(pool.submit(_run, task))
            if len(pending) >= _TASKS_A_PROCESS * processes:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenProcessPool:
        raise NeedrateError(
            "one of the processes was killed, perhaps for lack of memory; try fewer --processes"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)
        gc.unfreeze()


def _start(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _run(task: Any) -> Any:
    return _work(task)
