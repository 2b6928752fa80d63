"""The alert rules and the Grafana dashboard, on a real Prometheus."""

import json
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

import pytest

from needrate.sandbox.ports import free_port
from needrate.sandbox.processes import Child
from support import paper
from support.pipeline import address, event, fetch, wait_for
from support.programs import installed

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.mark.servers
def test_each_alert_fires_when_it_should_and_only_then():
    cases = Path(__file__).with_name("alerts.test.yml")
    command = [installed("promtool"), "test", "rules", cases]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    alerts = re.findall(r"alert: (\w+)", (DEPLOY / "alerts.yml").read_text())
    assert [alert for alert in alerts if alert not in cases.read_text()] == []


def test_every_panel_has_data_and_a_worker_that_dies_raises_an_alert(pipeline, tmp_path):
    pipeline.registry.publish(paper.model())
    worker, monitor = pipeline.start(), pipeline.start(command="monitor")
    targets = [address(one).removeprefix("http://") for one in (worker, monitor)]
    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(DEPLOY / "alerts.yml")],
        "scrape_configs": [{"job_name": "needrate", "static_configs": [{"targets": targets}]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
    where = f"127.0.0.1:{free_port()}"
    options = (
        f"--web.listen-address={where}",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
    )
    server = Child([installed("prometheus"), *options], tmp_path / "prometheus.log")
    pipeline.workers.append(server)

    def query(expression):
        path = "/api/v1/query?" + urlencode({"query": expression})
        with suppress(OSError):
            status, text = fetch(f"http://{where}", path)
            return status == 200 and json.loads(text)["data"]["result"]

    pipeline.send(200)
    assert fetch(worker, "/predict", event(1))[0] == 200
    for panel in json.loads((DEPLOY / "grafana.json").read_text())["panels"]:
        for target in panel["targets"]:
            expression = target["expr"].replace("$job", ".*").replace("$__rate_interval", "1m")
            wait_for(lambda: query(expression))  # noqa: B023
    for name in set(re.findall(r"needrate_\w+", (DEPLOY / "alerts.yml").read_text())):
        assert query(name), name
    wait_for(
        lambda: query('ALERTS{alertname!="NeedrateDrift",alertname!="NeedrateNoProgress"}') == []
    )
    worker.stop()
    wait_for(lambda: query('ALERTS{alertname="NeedrateNoWorker"}'))
