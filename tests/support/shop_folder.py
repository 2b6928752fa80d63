"""Waits for a shop that `needrate up` runs."""

import json
import uuid
from pathlib import Path

from needrate.registry.registry import Registry
from needrate.sandbox.shop_folder import REDIS, ShopFolder
from needrate.stream.monitor.customer_data import customer_data
from support.pipeline import fetch, wait_for


def settle(path):
    """Until the worker follows all that was acknowledged. Each topic has one partition."""
    folder, mark = ShopFolder.open(Path(path)), uuid.uuid4().hex
    variables = folder.variables()
    registry = Registry(variables[REDIS], folder.settings.name)

    def post(route, **body):
        login = {"Authorization": f"Bearer {variables['NEEDRATE_TOKEN']}"}
        return fetch(variables["NEEDRATE_URL"], route, json.dumps(body).encode(), login)[1]

    post("/feedback", customer_id=mark, kind="view", product="mark")
    post("/products", product="mark", title=mark, available=False)
    wait_for(lambda: customer_data(registry, mark).views)
    wait_for(lambda: mark in post("/predict", profile={}, product="mark"))
    if registry.placements.state():
        wait_for(lambda: "rules_version" in post("/predict", placement="home"))
    if rollout := registry.deployment().running:
        wait_for(lambda: rollout.id in post("/predict", customer_id=mark))
