"""`serve --workers N`: several workers behind one port, each in a process of its own."""

import gc
import logging
import mmap
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

from needrate.common.errors import NeedrateError
from needrate.common.kernels import warm
from needrate.stream.http.server import Http, address_of, listener_for

log = logging.getLogger(__name__)

_RESTART_SECONDS = 1
_STOPS = signal.SIGTERM, signal.SIGINT


@dataclass(frozen=True)
class Seat:
    """One process's place among them."""

    number: int
    folder: Path
    """They share it, and nobody else can read it."""
    listener: socket.socket | None
    probe_ports: memoryview
    """In memory that they share: the loopback port where each answers for itself, or else 0."""
    opens_port: bool = False
    """One answers probes from the start. The others take no request before they have a model."""


def supervise(count: int, http: Http | None, serve: Callable[[Seat], None]) -> None:
    """One that is killed starts again. One that fails stops them all, as it would fail again."""
    listener = listener_for(http) if http else None
    if listener:
        log.info("Listening on %s, with %d workers", address_of(listener), count)
    warm()  # Before they part, so that they share this memory too.
    gc.freeze()
    with tempfile.TemporaryDirectory(prefix="needrate-workers-") as folder:
        ports = memoryview(mmap.mmap(-1, 2 * count)).cast("H")
        _Supervisor(Seat(0, Path(folder), listener, ports), serve).run()


class _Supervisor:
    def __init__(self, seat: Seat, serve: Callable[[Seat], None]) -> None:
        self._seat, self._serve = seat, serve
        self._numbers: dict[int, int] = {}
        """By process id."""
        self._is_stopping = False
        self._lifeline, self._held_end = os.pipe()

    def run(self) -> None:
        for each in _STOPS:
            signal.signal(each, self._stop)
        for number in range(len(self._seat.probe_ports)):
            self._start(replace(self._seat, number=number, opens_port=not number))
        failed = []
        while self._numbers:
            process, status = os.wait()
            if process not in self._numbers:  # An orphan, in a container.
                continue
            number = self._numbers.pop(process)
            self._seat.probe_ports[number] = 0
            if (code := os.waitstatus_to_exitcode(status)) > 0:
                failed.append(number)
                self._stop()
            elif not self._is_stopping:
                cause = f"by {signal.Signals(-code).name}" if code else "by itself"
                log.warning("Worker %d was ended %s, and starts again", number, cause)
                time.sleep(_RESTART_SECONDS)
                self._start(replace(self._seat, number=number))
        if failed:
            raise NeedrateError(f"worker {failed[0]} has failed, so all have stopped")

    def _stop(self, *_: object) -> None:
        self._is_stopping = True
        for process in list(self._numbers):
            os.kill(process, signal.SIGTERM)

    def _start(self, seat: Seat) -> None:
        """Signals wait meanwhile, so that none misses the new process or finds our handler."""
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
        if not self._is_stopping:
            self._numbers[os.fork() or self._work(seat)] = seat.number
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)

    def _work(self, seat: Seat) -> NoReturn:
        code = 1
        try:
            for each in _STOPS:
                signal.signal(each, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
            os.close(self._held_end)
            threading.Thread(target=self._stop_when_orphaned, daemon=True).start()
            self._serve(seat)
            code = 0
        except NeedrateError as error:
            log.error("needrate: %s", error)
        except Exception:
            log.exception("Worker %d has failed", seat.number)
        finally:
            sys.stderr.flush()
            os._exit(code)

    def _stop_when_orphaned(self) -> None:
        os.read(self._lifeline, 1)
        shutil.rmtree(self._seat.folder, ignore_errors=True)
        os.kill(os.getpid(), signal.SIGTERM)
