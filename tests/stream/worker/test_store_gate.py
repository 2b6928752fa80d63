import asyncio
import time
from threading import Event

import pytest

from needrate.common.troubles import Troubles
from needrate.models import NeedrateError
from needrate.scoring.remembered import Remembered
from needrate.stream.worker.store_gate import StoreGate
from support.pipeline import wait_for


class FreshCatalogue:
    is_stale = False

    @property
    def asked_at(self):
        return time.monotonic()


class SlowStore:
    def __init__(self):
        self.may_answer, self.asked = Event(), []

    def recall(self, customers):
        self.asked.append(customers)
        self.may_answer.wait()
        return {name: Remembered({"name": name}) for name in customers if name != "damaged"}


def test_a_late_answer_serves_the_next_try_so_a_slow_redis_cannot_stop_the_stream():
    gate = StoreGate(store := SlowStore(), FreshCatalogue(), Troubles())
    with pytest.raises(NeedrateError):
        asyncio.run(gate.recall(["a", "damaged"]))
    cause = gate.cause_of_wait()
    store.may_answer.set()
    assert cause == "Redis does not answer in time"
    wait_for(lambda: not gate.cause_of_wait())
    assert asyncio.run(gate.recall(["a", "damaged"])) == {"a": Remembered({"name": "a"})}
    assert store.asked == [["a", "damaged"]]
