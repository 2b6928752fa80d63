"""No engine runs the file here, but its scripts run on local servers."""

import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

from needrate.registry.registry import Registry
from needrate.sandbox.processes import Child
from needrate.sandbox.servers import RedisServer
from support.pipeline import fetch

COMPOSE = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())
SERVICES = COMPOSE["services"]


def command_of(name):
    given = SERVICES[name]["command"]
    words = given.split() if isinstance(given, str) else given
    return [word.replace("$$", "$") for word in [*SERVICES[name]["entrypoint"], *words]]


def test_whatever_runs_for_good_restarts_and_keeps_its_data_in_a_volume():
    folders = {"kafka": SERVICES["kafka"]["environment"].get("KAFKA_LOG_DIRS"), "redis": "/data"}
    for name in SERVICES.keys() - {"trainer", "input-topic"}:
        assert SERVICES[name].get("restart") == "unless-stopped", name
        ((volume, folder),) = (mount.split(":") for mount in SERVICES[name]["volumes"])
        assert volume in COMPOSE["volumes"] and folder == folders.get(name, "/home/needrate")


def test_a_second_up_keeps_the_model_and_the_token_that_guards_the_dashboard(servers, tmp_path):
    def up():
        command = [word.replace("6000", "400") for word in command_of("trainer")]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, check=False)
        assert done.returncode == 0, done.stderr

    with RedisServer(tmp_path / "redis") as redis:
        env = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "NEEDRATE_KAFKA": servers.kafka,
            "NEEDRATE_REDIS": redis.url,
            "NEEDRATE_TOKEN": "",
        }
        up()
        tokens = [path.read_text() for path in tmp_path.glob("token")]
        up()
        assert len(Registry(redis.url, "books").versions()) == 1
        token = tokens[0].strip()
        assert re.fullmatch("[0-9a-f]{32}", token)

        on_loopback = "--http-host=127.0.0.1", "--http-port=0"
        dashboard = Child([*command_of("dashboard"), *on_loopback], tmp_path / "dashboard.log", env)
        try:
            assert fetch(dashboard, "/")[0] == 401
            login = {"Authorization": f"Bearer {token}"}
            assert ": rated " in fetch(dashboard, "/answer", b"customer_id=c0-7", login)[1]
        finally:
            dashboard.stop()
