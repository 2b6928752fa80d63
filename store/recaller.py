"""Reads customers for `/predict`, which can't wait long for them."""

import asyncio
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from queue import SimpleQueue

from needrate.common.errors import NeedrateError
from needrate.common.troubles import Troubles
from needrate.scoring.batch import Found

from .customers import CustomerStore

DEFAULT_WAIT_SECONDS = 0.25

_RETRY_SECONDS = 0.1


class Recaller:
    """A socket's timeout bounds only each read, so a thread does the asking.

    After a miss, no batch waits until that thread has had a quick answer again.
    """

    def __init__(self, store: CustomerStore, wait_seconds: float, troubles: Troubles) -> None:
        self._trouble = troubles.new("redis", "Redis answers in time again")
        self._store, self._wait_seconds = store, wait_seconds
        self._jobs = SimpleQueue[tuple[Sequence[str], Future[Found]] | None]()
        """None asks it to find out when Redis is well again."""
        self.is_well = True
        threading.Thread(target=self._work, name="customer reader", daemon=True).start()

    async def __call__(self, customers: Sequence[str]) -> Found:
        if not customers or not self.is_well:
            return {}
        self._jobs.put((customers, found := Future[Found]()))
        try:
            async with asyncio.timeout(self._wait_seconds):
                return await asyncio.wrap_future(found)
        except (NeedrateError, TimeoutError) as error:
            cause = str(error) or f"Redis took over {self._wait_seconds:g} s (--redis-wait)"
            self._trouble.begin(f"/predict answers without stored customers: {cause}")
            self.is_well = False
            self._jobs.put(None)
            return {}

    def _work(self) -> None:
        while True:
            if job := self._jobs.get():
                customers, found = job
                if not found.set_running_or_notify_cancel():
                    continue
                try:
                    found.set_result(self._store.recall(customers))
                except Exception as error:
                    found.set_exception(error)
                continue
            while not self._answers_in_time():
                time.sleep(_RETRY_SECONDS)
            self._trouble.end()
            self.is_well = True

    def _answers_in_time(self) -> bool:
        began = time.monotonic()
        try:
            self._store.recall([""])
        except NeedrateError:
            return False
        return time.monotonic() < began + self._wait_seconds
