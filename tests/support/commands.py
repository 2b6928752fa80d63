"""Runs a command in a process of its own, forked from one that has done its slow imports."""

import multiprocessing
import os
import sys
from pathlib import Path
from subprocess import CompletedProcess, TimeoutExpired
from tempfile import TemporaryDirectory

from needrate.sandbox.processes import Child

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        *(f"needrate.cli.{group}_commands" for group in ("model", "rollout", "store", "stream")),
        *(f"needrate.cli.{name}_command" for name in ("train", "evaluate")),
        "needrate.trainer.training",
        "needrate.stream.worker.worker",
        "needrate.stream.monitor.monitor",
        "support.warmed",
    ]
)
_STREAMS = "stdin", "stdout", "stderr"


def run_forked(arguments, env, stdin, cwd):
    with TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in _STREAMS]
        paths[0].write_text(stdin or "")
        child = _FORKS.Process(target=_main, args=(arguments, env, cwd or Path.cwd(), paths))
        child.start()
        try:
            child.join()
        finally:
            child.kill()
        return CompletedProcess(arguments, child.exitcode, *(p.read_text() for p in paths[1:]))


class ForkedChild(Child):
    """Its command is the arguments of `needrate`."""

    def _spawn(self, arguments, env):
        self.log.write_text("")
        paths = [os.devnull, self.log, self.log]
        return _Fork(_FORKS.Process(target=_main, args=(arguments, env, self.log.parent, paths)))


class _Fork:
    """As much of a Popen as tests use."""

    def __init__(self, process):
        process.start()
        self._process, self.pid = process, process.pid
        self.kill, self.terminate = process.kill, process.terminate

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise TimeoutExpired("needrate", timeout)
        return self.poll()

    def send_signal(self, how):
        if self.poll() is None:
            os.kill(self.pid, how)


def _main(arguments, env, cwd, paths):
    from needrate.cli import main

    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    for number, path in enumerate(paths):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND), number)
    sys.argv, sys.stdin = ["needrate", *arguments], os.fdopen(0)
    main()
