"""Runs a command in a process of its own, forked from one that has done its slow imports."""

import multiprocessing
import os
import sys
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        *(f"needrate.cli.{group}_commands" for group in ("model", "rollout", "store", "stream")),
        *(f"needrate.cli.{name}_command" for name in ("train", "evaluate")),
        "needrate.trainer.training",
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


def _main(arguments, env, cwd, paths):
    from needrate.cli import main

    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    for number, path in enumerate(paths):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), number)
    sys.argv, sys.stdin = ["needrate", *arguments], os.fdopen(0)
    main()
