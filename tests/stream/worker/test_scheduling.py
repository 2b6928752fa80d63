import json
import signal
from concurrent.futures import ThreadPoolExecutor

from needrate.recommend.recommender import SLICE_SECONDS
from needrate.stream.worker import scheduling
from support import shop
from support.pipeline import event, fetch, ids, metrics, wait_for


def test_a_request_shortens_the_streams_slices_only_for_a_moment(monkeypatch):
    scheduler, lengths = scheduling.Scheduler(), []
    monkeypatch.setattr(scheduling.time, "monotonic", lambda: 100)
    scheduler.note_request()
    for now in (100.1, 100.3):
        monkeypatch.setattr(scheduling.time, "monotonic", lambda now=now: now)
        lengths.append(scheduler.slice_seconds())
    assert lengths == [0.003, SLICE_SECONDS]


def test_a_worker_answers_and_stops_in_the_middle_of_a_fetch_of_rankings(pipeline):
    pipeline.registry.publish(shop.slow_model(experts=180), force=True)
    rankings = [event(number, profile={"use": "games"}) for number in range(100, 2000)]
    pipeline.produce([*(event(n, product="p1") for n in range(100)), *rankings], partition=0)
    worker = pipeline.start()
    # Past a second's work, so that a part of the fetch has been put back.
    wait_for(lambda: metrics(worker)["events_total"] > 100 and pipeline.committed() > 100)
    first = pipeline.committed()
    wait_for(lambda: pipeline.committed() > first + 1)
    assert fetch(worker, "/healthz")[0] == 200
    assert worker.stop(signal.SIGTERM) == 0
    assert ids(pipeline.read()) == list(range(pipeline.committed()))

    pipeline.registry.publish(shop.model(3), force=True)
    pipeline.start()
    assert ids(pipeline.drained(2000)) == list(range(2000))


def test_probes_and_other_requests_overtake_a_long_list_of_rankings(pipeline):
    pipeline.registry.publish(shop.slow_model(experts=180), force=True)
    worker = pipeline.start()
    with ThreadPoolExecutor() as pool:
        body = json.dumps([{"profile": {"use": "games"}}] * 1000).encode()
        slow = pool.submit(fetch, worker, "/predict", body)
        wait_for(lambda: metrics(worker).get("drift use") or slow.done())
        assert fetch(worker, "/healthz")[0] == 200
        assert fetch(worker, "/predict", event(0, product="p1"))[0] == 200
        assert not slow.done()
        assert worker.stop(signal.SIGTERM) == 0
