"""Keeps programs running, with logs of a bounded size, and ends them all with this process."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Self, TypeVar

from needrate.common.errors import NeedrateError
from needrate.common.files import try_lock

from .processes import when_we_end

T = TypeVar("T")
Say = Callable[[str], None]

MOST_LOG_BYTES = 8 << 20

_TICK_SECONDS = 0.05
_STOP_SECONDS = 30
_LONGEST_PAUSE = 60
_MOST_FAILED_STARTS = 3


class Program:
    """Its output is in NAME.log, and that of its run before in NAME.log.1."""

    def __init__(self, name: str, command: Sequence[str | Path], logs: Path, cwd: Path) -> None:
        self.name, self.log = name, logs / f"{name}.log"
        self._command, self._cwd = command, cwd

    def start(self) -> None:
        with _claimed(self.log.with_suffix(".pid")) as claim:
            with suppress(FileNotFoundError):
                self.log.replace(f"{self.log}.1")
            with self.log.open("ab") as output:
                self.process = subprocess.Popen(
                    ["/bin/sh", "-c", 'echo $$ >&0; exec "$@"', self.name, *self._command],
                    stdin=claim,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    cwd=self._cwd,
                    start_new_session=True,
                )
        self._reaper = when_we_end('kill -s KILL -- "-$1"', self.process.pid)
        self.began = time.monotonic()

    def poll(self) -> int | None:
        """Its exit status, once it has ended."""
        if (status := self.process.poll()) is not None and self._reaper.returncode is None:
            self._reaper.kill()
            self._reaper.communicate()
        with suppress(OSError):
            if self.log.stat().st_size > MOST_LOG_BYTES:
                shutil.copyfile(self.log, f"{self.log}.1")
                os.truncate(self.log, 0)
        return status

    def last_line(self) -> str:
        with suppress(OSError):
            return self.log.read_text(errors="replace").strip().rpartition("\n")[2]
        return ""


class Supervisor:
    """It looks after its programs only while `until` waits."""

    def __init__(self, logs: Path, say: Say) -> None:
        logs.mkdir(exist_ok=True)
        self._logs, self._say = logs, say
        self._stages: list[list[Program]] = []
        self._failures: dict[str, int] = {}
        self._due: dict[str, float] = {}
        self.is_starting = True
        """Meanwhile a program that keeps failing is an error."""

    def start(self, commands: dict[str, Sequence[str | Path]], cwd: Path) -> None:
        """These are stopped together, and before those that were started earlier."""
        self._stages.append(stage := [])
        for name, command in commands.items():
            (program := Program(name, command, self._logs, cwd)).start()
            stage.append(program)

    def pid(self, name: str) -> int:
        return next(p.process.pid for stage in self._stages for p in stage if p.name == name)

    def until(self, ready: Callable[[], T | None]) -> T:
        while (result := ready()) is None:
            for stage in self._stages:
                for program in stage:
                    self._look_after(program)
            time.sleep(_TICK_SECONDS)
        return result

    def _look_after(self, program: Program) -> None:
        name, now = program.name, time.monotonic()
        if (status := program.poll()) is None:
            return
        if name not in self._due:
            is_early = status > 0 and now < program.began + _LONGEST_PAUSE
            failures = self._failures[name] = (self._failures.get(name, 0) + 1) * is_early
            problem = f"{name} failed: {program.last_line()} (see {program.log})"
            if self.is_starting and failures >= _MOST_FAILED_STARTS:
                raise NeedrateError(problem)
            self._say(f"{problem if status > 0 else f'{name} was stopped'}; it starts again")
            self._due[name] = now + min(2**failures - 1, _LONGEST_PAUSE)
        if now >= self._due[name]:
            del self._due[name]
            program.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for stage in reversed(self._stages):
            stop(*stage)


def _claimed(path: Path) -> BinaryIO:
    """A program keeps the file with its process id locked, so one that lingers can be ended."""
    claim = path.open("a+b", buffering=0)
    while not try_lock(claim):
        with suppress(ValueError, ProcessLookupError):
            os.killpg(int(os.pread(claim.fileno(), 20, 0)), signal.SIGKILL)
        time.sleep(_TICK_SECONDS)
    claim.truncate(0)
    return claim


def end_leftovers(logs: Path) -> None:
    """Of a run that was killed."""
    for path in logs.glob("*.pid"):
        _claimed(path).close()


def stop(*programs: Program) -> None:
    for program in programs:
        program.process.terminate()
    for program in programs:
        try:
            program.process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            program.process.kill()
            program.process.wait()
        program.poll()
