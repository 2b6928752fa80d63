"""Holds the stream back while the store can't be read, so that none of its answers is degraded."""

import asyncio
import math
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from needrate.common.errors import NeedrateError
from needrate.common.troubles import Troubles
from needrate.scoring.remembered import Remembered
from needrate.store.catalogue_follower import CatalogueFollower
from needrate.store.customers import CustomerStore

_WAIT_SECONDS = 0.25
_LOOK_SECONDS = 0.25
_SLOW_SECONDS = 1
_KEPT_SECONDS = 2
_NOBODY = ("",)
_SLOW = "Redis does not answer in time"


class StoreGate:
    """A thread reads the customers, and the stream waits only briefly for them.

    An answer that comes later is kept for the next try, so a slow Redis only slows the stream.
    """

    def __init__(
        self, store: CustomerStore, catalogue: CatalogueFollower, troubles: Troubles
    ) -> None:
        self._store, self._catalogue = store, catalogue
        self._trouble = troubles.new("store", "The store can be read, and the stream goes on")
        self._thread = ThreadPoolExecutor(1, "stream's customer reader")
        self._reading: Future[None] | None = None
        self._found: dict[str, Remembered | None] = {}
        """None is a damaged record."""
        self._found_at = self._recovered_at = -math.inf
        self._asking_since = math.inf
        self._problem = ""
        self._unread: Sequence[str] = _NOBODY
        """Those of the read that failed. In a cluster, others may still be readable."""

    async def recall(self, customers: Sequence[str]) -> Mapping[str, Remembered]:
        """After a NeedrateError, try again once there is no `cause_of_wait`."""
        if time.monotonic() > self._found_at + _KEPT_SECONDS:
            self._found = {}
        if missing := [customer for customer in customers if customer not in self._found]:
            self._reading = self._thread.submit(self._find, missing)
            reading = asyncio.wrap_future(self._reading)
            # A failure that comes too late is the `cause_of_wait`, so asyncio need not log it.
            reading.add_done_callback(asyncio.Future.exception)
            try:
                await asyncio.wait_for(asyncio.shield(reading), _WAIT_SECONDS)
            except TimeoutError:
                raise NeedrateError(_SLOW) from None
        found, self._found = self._found, {}
        return {customer: record for customer, record in found.items() if record is not None}

    def cause_of_wait(self) -> str:
        """Empty if the stream may go on."""
        if problem := self._problem:
            return problem
        is_reading = self._reading and not self._reading.done()
        if is_reading or time.monotonic() > self._asking_since + _SLOW_SECONDS:
            return _SLOW
        if self._catalogue.is_stale or self._catalogue.asked_at < self._recovered_at:
            return "today's catalogue has not been read from Redis"
        return ""

    async def keep_watching(self) -> None:
        await asyncio.gather(self._keep_asking(), self._keep_reporting())

    async def _keep_asking(self) -> None:
        while True:
            with suppress(NeedrateError):
                await asyncio.wrap_future(self._thread.submit(lambda: self._read(self._unread)))
            await asyncio.sleep(_LOOK_SECONDS)

    async def _keep_reporting(self) -> None:
        last_well = time.monotonic()
        while True:
            if not (cause := self.cause_of_wait()):
                last_well = time.monotonic()
                self._trouble.end()
            elif self._problem or time.monotonic() > last_well + _SLOW_SECONDS:
                self._trouble.begin(f"The stream waits for the store: {cause}")
            await asyncio.sleep(_LOOK_SECONDS)

    def _find(self, customers: Sequence[str]) -> None:
        found = self._read(customers)
        self._found |= {customer: found.get(customer) for customer in customers}
        self._found_at = time.monotonic()

    def _read(self, customers: Sequence[str]) -> Mapping[str, Remembered]:
        self._asking_since = time.monotonic()
        try:
            found = self._store.recall(customers)
        except NeedrateError as error:
            self._problem, self._unread = str(error), customers
            raise
        finally:
            self._asking_since = math.inf
        if self._problem:
            self._recovered_at = time.monotonic()
            self._problem, self._unread = "", _NOBODY
        return found
