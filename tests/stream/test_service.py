import subprocess
import sys

ABANDONS_TWO_TASKS = """
import asyncio, gc
from aiokafka.errors import GroupCoordinatorNotAvailableError
from needrate.stream.service import run_until_signalled

async def fail(error):
    raise error

async def work():
    errors = GroupCoordinatorNotAvailableError, OverflowError
    await asyncio.wait([asyncio.create_task(fail(error)) for error in errors])
    await asyncio.sleep(0)
    gc.collect()

run_until_signalled(work())
"""


def test_an_abandoned_kafka_request_fails_quietly_and_any_other_task_is_logged():
    command = [sys.executable, "-c", ABANDONS_TWO_TASKS]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "OverflowError" in log
    assert "GroupCoordinatorNotAvailableError" not in log
