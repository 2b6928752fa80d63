"""`serve --workers`, on real servers."""

import json
import os
import signal
from pathlib import Path

import pytest

from support import paper
from support.pipeline import Pipeline, event, fetch, ids, metrics, says, wait_for


@pytest.fixture
def pipeline(servers, tmp_path):
    """With nothing published."""
    with Pipeline(servers, tmp_path) as made:
        yield made


def children(supervisor):
    process = supervisor.process.pid
    return set(map(int, Path(f"/proc/{process}/task/{process}/children").read_text().split()))


def has_ended(process):
    status = Path(f"/proc/{process}/status")
    return not status.exists() or "zombie" in status.read_text()


def by_worker(shown, name):
    return {key.split()[-1]: value for key, value in shown.items() if key.split()[0] == name}


def test_they_share_the_port_and_the_group_and_one_that_is_killed_comes_back(pipeline, tmp_path):
    (scratch := tmp_path / "tmp").mkdir()
    supervisor = pipeline.start("--workers=2", env={"TMPDIR": str(scratch)}, wait_for="Listening")
    assert fetch(supervisor, "/healthz")[0] == 200
    status, cause = fetch(supervisor, "/readyz")
    assert (status, cause[:9]) == (503, "worker 0:")
    assert fetch(supervisor, "/predict", event(0))[0] == 503

    pipeline.registry.publish(paper.model())
    wait_for(lambda: by_worker(metrics(supervisor), "live_version") == {"0": 1, "1": 1})
    wait_for(lambda: fetch(supervisor, "/readyz/stream")[0] == 200)
    pipeline.send(200)
    assert set(ids(pipeline.drained())) == set(range(200))
    assert sum(by_worker(metrics(supervisor), "events_total").values()) >= 200

    frozen, other = before = children(supervisor)
    os.kill(frozen, signal.SIGSTOP)
    status, cause = fetch(supervisor, "/healthz")
    assert (status, cause.partition(": ")[2]) == (503, "it does not answer\n")
    os.kill(frozen, signal.SIGKILL)
    pipeline.registry.publish(paper.model(1))

    def all_serve_the_new_version():
        assert fetch(supervisor, "/predict", event(1))[0] == 200
        return by_worker(metrics(supervisor), "live_version") == {"0": 2, "1": 2}

    wait_for(all_serve_the_new_version)
    assert json.loads(fetch(supervisor, "/predict", event(1))[1])["version"] == 2
    assert "was ended by SIGKILL, and starts again" in supervisor.output()
    assert (after := children(supervisor)) & before == {other}
    assert supervisor.stop() == 0
    assert all(map(has_ended, after))
    assert list(scratch.glob("needrate-workers-*")) == []


def test_they_end_when_their_supervisor_is_killed(pipeline, tmp_path):
    pipeline.registry.publish(paper.model())
    supervisor = pipeline.start("--workers=2", env={"TMPDIR": str(tmp_path)}, wait_for=None)
    says(supervisor, "Serving", times=2)
    workers = children(supervisor)
    supervisor.stop(signal.SIGKILL)
    wait_for(lambda: all(map(has_ended, workers)))
    assert (len(workers), list(tmp_path.glob("needrate-workers-*"))) == (2, [])


def test_a_mistake_stops_them_all_with_its_cause(pipeline):
    supervisor = pipeline.start("--workers=2", "--output-format=avro", wait_for="has failed")
    assert supervisor.process.wait() == 1
    assert "--output-format avro needs NEEDRATE_SCHEMA_REGISTRY" in supervisor.output()
