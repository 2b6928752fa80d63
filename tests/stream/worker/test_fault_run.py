import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.servers


def test_a_short_run_through_every_fault_loses_and_repeats_nothing():
    sizes = [
        "--seed=1",
        "--events=40000",
        "--rate=1000",
        "--brokers=1",
        "--workers=2",
        "--exactly-once",
    ]
    command = [sys.executable, "-m", "benchmarks.faults", *sizes]
    done = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "of 40,000 events, 0 lost, 0 out of order, 0 repeated" in done.stdout
