"""Checks topics, and creates them with settings under which they lose no records."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from difflib import get_close_matches
from itertools import product
from typing import Any

from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import (
    IncompatibleBrokerVersion,
    InvalidConfigurationError,
    InvalidRequestError,
    PolicyViolationError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    for_code,
)

from needrate.common.errors import NeedrateError, suggest

from .connection import KafkaBlocked, admin, lacks_right
from .kafka_settings import Kafka
from .metadata import Metadata, Topic

log = logging.getLogger(__name__)


_LIKENESS = 0.9
_CONFIG_REFUSALS = {
    error.errno for error in (InvalidConfigurationError, InvalidRequestError, PolicyViolationError)
}

WINDOW = timedelta(days=30)
"""How long a monitor waits for a visit's rating, unless it is told otherwise."""
_RETENTION = "retention.ms"

_IN_SYNC = "min.insync.replicas"


@dataclass(frozen=True)
class Shape:
    partitions: int
    replicas: int


async def describe(kafka: Kafka, topics: Iterable[str]) -> dict[str, Topic]:
    with closing(Metadata(kafka)) as metadata:
        return await metadata.describe(topics)


async def require(kafka: Kafka, topic: str, flag: str) -> Topic:
    """One that is to be read. `flag` is the option that names it."""
    found = (await describe(kafka, [topic]))[topic]
    if found.is_hidden:
        raise lacks_right("Read", "topic", topic)
    if found.partitions:
        return found
    async with admin(kafka) as client:
        names = sorted(name for name in await client.list_topics() if not name.startswith("__"))
    hint = f" ({suggest(topic, names)})" if names else ""
    raise NeedrateError(f'Kafka has no topic "{topic}"; create it, or set {flag}{hint}')


async def create(
    client: Any,
    topic: str,
    shape: Shape | Topic,
    model: str | None = None,
    window: timedelta = WINDOW,
    configs: Mapping[str, str] | None = None,
) -> None:
    """As safe as the topic `model`, as far as the broker allows. `configs` it must allow."""
    copied = await _configs_of(client, model) if model else {}
    if model and not copied:
        log.warning(
            'Kafka does not show the settings of "%s", so "%s" can\'t copy them; check its own, or'
            " grant DescribeConfigs",
            model,
            topic,
        )
    choices = _config_choices(copied, shape.replicas, window)
    for chosen in choices:
        new = NewTopic(topic, shape.partitions, shape.replicas, None, {**chosen, **(configs or {})})
        _, code, reason = (await client.create_topics([new])).topic_errors[0]
        if code not in _CONFIG_REFUSALS:
            break
    if code and for_code(code).retriable:
        raise for_code(code)(reason)
    if code == TopicAuthorizationFailedError.errno:
        reason = "this user lacks the right Create on it"
    if code and code != TopicAlreadyExistsError.errno:
        raise KafkaBlocked(
            f'the topic "{topic}" is missing, and can\'t be created ({reason}); create it by hand'
            + (f", with {_listed(configs.items())}" if configs else "")
        )
    if not code and (refused := choices[0].items() - chosen.items()):
        log.warning(
            'Kafka refused %s for the new topic "%s"; set the nearest that it allows',
            _listed(refused),
            topic,
        )


def _listed(configs: Iterable[tuple[str, str]]) -> str:
    return " and ".join(sorted(map("=".join, configs)))


async def prepare_topics(
    kafka: Kafka,
    models: Sequence[str],
    flag: str,
    others: Sequence[str],
    right: str = "Write",
    *,
    window: timedelta = WINDOW,
    configs: Mapping[str, str] | None = None,
) -> None:
    """Create whichever of `others` are missing, like the first of `models` that exists.

    They keep their records for at least `window`, and have `configs` whatever the model has.
    """
    found = await describe(kafka, {*models, *others})
    model = next((name for name in models if found[name].partitions), models[0])
    shape = found[model] if found[model].partitions else await require(kafka, model, flag)
    for topic in others:
        if found[topic].is_hidden:
            raise lacks_right(right, "topic", topic)
        if not found[topic].partitions:
            async with admin(kafka) as client:
                unrelated = set(await client.list_topics()) - found.keys()
                await create(client, topic, shape, model, window, configs)
            log.info('Created the topic "%s" with %d partitions', topic, shape.partitions)
            if not topic.startswith(tuple(f"{name}." for name in found)):
                for meant in get_close_matches(topic, unrelated, 1, _LIKENESS):
                    log.warning('"%s" is new and empty; did you mean "%s"?', topic, meant)


async def warn_of_short_retention(kafka: Kafka, topics: Iterable[str], window: timedelta) -> None:
    """An existing topic's retention is its owner's choice, which may be a legal one."""
    async with admin(kafka) as client:
        for topic in topics:
            kept = (await _configs_of(client, topic)).get(_RETENTION)
            if kept and _retention_ms(kept) < (wanted := window // timedelta(milliseconds=1)):
                log.warning(
                    '"%s" keeps records for less than --window, so they may be gone before they'
                    " are joined; raise its %s from %s to %d",
                    *(topic, _RETENTION, kept, wanted),
                )


async def _configs_of(client: Any, topic: str) -> dict[str, str]:
    """Empty if the broker does not show them."""
    asked = ConfigResource(ConfigResourceType.TOPIC, topic, dict.fromkeys([_RETENTION, _IN_SYNC]))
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


def _retention_ms(setting: str) -> float:
    return math.inf if int(setting) < 0 else int(setting)


def _config_choices(
    model: dict[str, str], replicas: int, window: timedelta
) -> list[dict[str, str]]:
    """The safest first. Managed brokers cap some settings, and let nobody choose others.

    >>> [*_config_choices({"retention.ms": "-1"}, 3, timedelta(seconds=1))[0].items()]
    [('retention.ms', '-1'), ('min.insync.replicas', '2')]
    """
    retentions = {str(window // timedelta(milliseconds=1)), model.get(_RETENTION, "")} - {""}
    # With two replicas, a majority would stop all writes whenever a broker restarts.
    majority = str(replicas // 2 + 1) if replicas > 2 else ""
    pairs = product(
        [*sorted(retentions, key=_retention_ms, reverse=True), ""],
        dict.fromkeys([model.get(_IN_SYNC, majority), ""]),
    )
    return [
        {name: value for name, value in zip((_RETENTION, _IN_SYNC), pair, strict=True) if value}
        for pair in pairs
    ]
