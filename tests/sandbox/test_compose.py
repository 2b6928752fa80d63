"""No engine runs the file here, but its script runs on local servers."""

import os
import sys
from pathlib import Path

import yaml

from needrate.registry.registry import Registry
from needrate.sandbox.processes import Child
from needrate.sandbox.servers import RedisServer
from needrate.sandbox.shop_folder import ShopFolder
from support.pipeline import fetch, says

COMPOSE = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())
SERVICES = COMPOSE["services"]


def test_each_service_restarts_and_keeps_its_data_in_a_volume():
    folders = {"kafka": SERVICES["kafka"]["environment"]["KAFKA_LOG_DIRS"], "redis": "/data"}
    for name, service in SERVICES.items():
        assert service["restart"] == "unless-stopped", name
        ((volume, folder),) = (mount.split(":") for mount in service["volumes"])
        assert volume in COMPOSE["volumes"] and folder == folders.get(name, "/home/needrate")


def test_a_second_up_keeps_the_model_and_the_token_that_guards_the_dashboard(pipeline, tmp_path):
    (script,) = SERVICES["shop"]["command"]
    for given, local in ("6000", "400"), ("8080", "0"), ("8050", "0"):
        script = script.replace(given, local)
    with RedisServer(tmp_path / "redis") as redis:
        env = os.environ | pipeline.env | {"NEEDRATE_REDIS": redis.url, "NEEDRATE_TOKEN": ""}
        env["PATH"], token = f"{Path(sys.executable).parent}:{env['PATH']}", None
        for is_first in True, False:
            up = Child([*SERVICES["shop"]["entrypoint"], script], tmp_path / "up.log", env)
            try:
                says(up, " is up.")
                assert ("Learning" in up.output()) == is_first
                folder = ShopFolder.open(tmp_path / "data")
                token = token or folder.variables()["NEEDRATE_TOKEN"]
                dashboard, login = f"http://{folder.address('dashboard')}", f"Bearer {token}"
                assert fetch(dashboard, "/")[0] == 401
                answer = fetch(dashboard, "/answer", b"customer_id=c0-7", {"Authorization": login})
                assert ": rated " in answer[1]
            finally:
                up.stop()
        assert len(Registry(redis.url, "books").versions()) == 1
    assert not (tmp_path / "data/kafka").exists()
