"""Child processes and scratch folders that never outlive the process that made them."""

import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from needrate.common.errors import NeedrateError

NEEDRATE = sys.executable, "-m", "needrate.cli"


def when_we_end(command: str, argument: object) -> subprocess.Popen[bytes]:
    """A shell that runs `command` once its input closes, which even kill -9 of ours causes."""
    script = ["/bin/sh", "-c", f"read -r _; {command}", "needrate-cleanup", str(argument)]
    return subprocess.Popen(
        script, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
    )


@contextmanager
def in_foreground(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """A program that shares our terminal, and ends with the block or with this process."""
    with (
        subprocess.Popen(command, **options) as process,
        when_we_end('kill -9 "$1"', process.pid) as reaper,
    ):
        try:
            yield process
        finally:
            reaper.kill()
            process.kill()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="needrate-"))
    # The second try is for a server that was still writing its last file.
    with when_we_end('rm -rf "$1" || { sleep 1; rm -rf "$1"; }', folder):
        yield folder


class Child:
    """A program whose output goes to a log file. Ctrl-C reaches only its parent."""

    def __init__(
        self, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.log = log
        self.process = self._spawn(command, env)
        self._reaper = when_we_end('kill -9 "$1"', self.process.pid)

    def _spawn(
        self, command: Sequence[str | Path], env: Mapping[str, str] | None
    ) -> subprocess.Popen[bytes]:
        with self.log.open("wb") as output:
            return subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=self.log.parent,
                env=env,
                start_new_session=True,
            )

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def wait_until(self, ready: Callable[[], object], what: str, seconds: float = 90) -> None:
        deadline = time.monotonic() + seconds
        while True:
            ended = self.process.poll() is not None or time.monotonic() > deadline
            if ready():
                return
            if ended:
                self.stop(signal.SIGKILL)
                raise NeedrateError(f"gave up waiting for {what}:\n{self.output()[-3000:]}")
            time.sleep(0.05)

    def stop(self, how: signal.Signals = signal.SIGTERM, seconds: float = 30) -> int:
        """Send a signal, and kill -9 if that has not ended it in time. Gives the exit status."""
        self.process.send_signal(how)
        try:
            self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            self.process.kill()
        if self._reaper.returncode is None:
            self._reaper.kill()
            self._reaper.communicate()
        return self.process.wait()
