"""What an operator may do to a running system, and what they should then see."""

from needrate.stream.monitor.status import status
from support.pipeline import fetch, metrics, says, wait_for


def delete(pipeline, topic):
    pipeline.admin(lambda client: client.delete_topics([topic]))


def assert_reported(pipeline, process, kind, words):
    """In the log, on the dashboard, and in the metric that the alerts read."""
    says(process, words)
    wait_for(lambda: any(words in trouble for trouble in status(pipeline.registry).troubles))
    wait_for(lambda: metrics(process)[f"trouble {kind}"] == 1)


def assert_stalled(pipeline, process, kind, words):
    assert_reported(pipeline, process, kind, words)
    assert [fetch(process, path)[0] for path in ("/healthz", "/readyz/stream")] == [200, 503]


def assert_recovers(process):
    def troubles():
        return [name for name, value in metrics(process).items() if value and "trouble" in name]

    wait_for(lambda: set(troubles()) <= {"trouble loss"})
    wait_for(lambda: fetch(process, "/readyz/stream")[0] == 200)
    assert "Traceback" not in process.output()
