import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from needrate.tables import sheet_process

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def running_in(session):
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            state, _, _, its_session, *_ = (folder / "stat").read_text().rpartition(")")[2].split()
            if int(its_session) == session and state != "Z":
                found[int(folder.name)] = (folder / "cmdline").read_text()
    return found


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)  # Each look reads all of /proc.
    return found


@pytest.fixture
def start():
    started = []

    def run(*command, **variables):
        env = os.environ | variables
        started.append(
            subprocess.Popen([sys.executable, *command], env=env, start_new_session=True)
        )
        return started[-1]

    yield run
    for process in started:
        for pid in running_in(process.pid):
            os.kill(pid, signal.SIGKILL)
        process.wait()


def test_the_process_that_opens_a_workbook_ends_with_its_parent(start, tmp_path):
    # A stand-in for the library, which takes for ever over its workbook.
    (tmp_path / "python_calamine.py").write_text(
        "import pathlib, signal\n"
        "CalamineError = CalamineSheet = Exception\n"
        "class CalamineWorkbook:\n"
        "    def from_filelike(_):\n"
        "        pathlib.Path(__file__).with_name('busy').touch()\n"
        "        signal.pause()\n"
    )
    (tmp_path / "ratings.xlsx").write_bytes(b"x")
    path = os.pathsep.join([str(tmp_path), str(Path(sheet_process.__file__).parents[2])])
    command = "train", tmp_path / "ratings.xlsx", "--rating=stars"
    train = start("-m", "needrate.cli", *command, PYTHONPATH=path)
    wait_until((tmp_path / "busy").exists)
    train.kill()
    wait_until(lambda: not running_in(train.pid))
