"""The settings that decide whether a new topic loses records."""

import math
from datetime import timedelta
from itertools import product
from typing import Any

from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import IncompatibleBrokerVersion

WINDOW = timedelta(days=30)
"""How long a monitor waits for a visit's rating, unless it is told otherwise."""
RETENTION = "retention.ms"

_IN_SYNC = "min.insync.replicas"


async def configs_of(client: Any, topic: str) -> dict[str, str]:
    """Empty if the broker does not show them."""
    asked = ConfigResource(ConfigResourceType.TOPIC, topic, dict.fromkeys([RETENTION, _IN_SYNC]))
    try:
        (response,) = await client.describe_configs([asked])
    except (IncompatibleBrokerVersion, NotImplementedError):
        return {}
    return {
        name: value
        for *_, entries in response.resources
        for name, value, *_ in entries
        if value and name in asked.configs
    }


def retention_ms(setting: str) -> float:
    return math.inf if int(setting) < 0 else int(setting)


def config_choices(model: dict[str, str], replicas: int, window: timedelta) -> list[dict[str, str]]:
    """The safest first. Managed brokers cap some settings, and let nobody choose others.

    >>> [*config_choices({"retention.ms": "-1"}, 3, timedelta(seconds=1))[0].items()]
    [('retention.ms', '-1'), ('min.insync.replicas', '2')]
    """
    retentions = {str(window // timedelta(milliseconds=1)), model.get(RETENTION, "")} - {""}
    # With two replicas, a majority would stop all writes whenever a broker restarts.
    majority = str(replicas // 2 + 1) if replicas > 2 else ""
    pairs = product(
        [*sorted(retentions, key=retention_ms, reverse=True), ""],
        dict.fromkeys([model.get(_IN_SYNC, majority), ""]),
    )
    return [
        {name: value for name, value in zip((RETENTION, _IN_SYNC), pair, strict=True) if value}
        for pair in pairs
    ]
