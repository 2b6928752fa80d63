import os

from needrate.stream.health.heartbeats import running
from support import paper
from support.pipeline import fetch, wait_for

STUCK = """
import pathlib, time
from needrate.stream.monitor import monitor, tracking

def count(*_):
    while not pathlib.Path({freed!r}).exists():
        time.sleep(0.05)

monitor._STUCK_SECONDS, tracking.Tracker.count = 2, count
"""


def test_a_monitor_whose_counting_is_stuck_is_not_ready_and_says_so(pipeline, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(STUCK.format(freed=str(freed := tmp_path / "freed")))
    pipeline.registry.publish(paper.model())
    paths = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    monitor = pipeline.start(command="monitor", env={"PYTHONPATH": paths})
    wait_for(lambda: fetch(monitor, "/readyz/stream")[0] == 200)
    pipeline.produce([b"{}"], pipeline.feedback)
    wait_for(lambda: "Counting has made no progress" in fetch(monitor, "/readyz/stream")[1], 30)
    wait_for(lambda: any(process.is_stalled for process in running(pipeline.registry)))
    freed.touch()
    wait_for(lambda: fetch(monitor, "/readyz/stream")[0] == 200)
