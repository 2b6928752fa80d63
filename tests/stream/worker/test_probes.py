"""A worker that is stuck must fail its liveness probe. Each is started with a fault built in."""

import os
import sys

import pytest

from needrate.sandbox.processes import Child
from support.pipeline import fetch, says

STUCK = """
import logging, threading
from needrate.cli import main
from needrate.{module} import {owner} as owner

working = owner.{method}

def stick(*arguments):
    if {condition}:
        logging.warning("stuck now")
        threading.Event().wait()
    return working(*arguments)

owner.{method} = stick
main()
"""


def start_stuck(pipeline, **fault):
    command = [sys.executable, "-c", STUCK.format(**fault), "serve", pipeline.name]
    worker = Child(command, pipeline.folder / "stuck.log", os.environ | pipeline.env)
    pipeline.workers.append(worker)
    says(worker, "Assigned partitions")
    assert fetch(worker, "/healthz")[0] == 200
    pipeline.send(1)
    says(worker, "stuck now")
    return worker


def test_a_stuck_consumer_thread_fails_the_probe(pipeline):
    worker = start_stuck(
        pipeline,
        module="stream.kafka.consumer",
        owner="Consumer",
        method="last_stable_offset",
        condition="working(*arguments)",
    )
    assert fetch(worker, "/healthz") == (503, "the consumer's thread is stuck\n")


def test_stuck_scoring_leaves_the_probe_unanswered_and_commits_nothing(pipeline):
    worker = start_stuck(
        pipeline,
        module="recommend.recommender",
        owner="Recommender",
        method="recommend",
        condition=True,
    )
    with pytest.raises(TimeoutError):
        fetch(worker, "/healthz", timeout=1)
    assert pipeline.committed() == 0
