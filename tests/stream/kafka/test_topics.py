"""What the topics that needrate creates are like."""

import asyncio
from datetime import timedelta
from types import SimpleNamespace

import pytest
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource
from aiokafka.errors import IncompatibleBrokerVersion, PolicyViolationError

from needrate.common.troubles import Troubles
from needrate.stream.kafka import topics
from needrate.stream.kafka.connection import KafkaBlocked
from needrate.stream.kafka.destinations import Destinations
from support.pipeline import wait_for

DAY = 86_400_000


def configs(pipeline, topic):
    def entries():
        asked = [ConfigResource("topic", topic)]
        return pipeline.admin(lambda client: client.describe_configs(asked))[0].resources[0][-1]

    return {name: value for name, value, *_ in wait_for(entries)}


def model(pipeline, retention=DAY):
    settings = {"retention.ms": str(retention), "min.insync.replicas": "2"}
    pipeline.create(name := f"{pipeline.name}.model", 2, settings)
    wait_for(lambda: configs(pipeline, name).items() >= settings.items())
    return name


def prepare(pipeline, like, **options):
    asyncio.run(topics.prepare_topics(pipeline.kafka, [like], "", [pipeline.output], **options))


def safety(pipeline):
    found = configs(pipeline, pipeline.output)
    return int(found["retention.ms"]), int(found["min.insync.replicas"])


@pytest.fixture
def refuse(monkeypatch):
    """Makes the broker refuse some settings, as a managed one does."""
    create_topics = AIOKafkaAdminClient.create_topics

    def install(is_refused):
        async def with_a_policy(client, new):
            if any(is_refused(*setting) for setting in new[0].topic_configs.items()):
                return SimpleNamespace(topic_errors=[("", PolicyViolationError.errno, "no")])
            return await create_topics(client, new)

        monkeypatch.setattr(AIOKafkaAdminClient, "create_topics", with_a_policy)

    return install


@pytest.mark.parametrize(("kept", "wanted"), [(DAY, 30 * DAY), (99 * DAY, 99 * DAY), (-1, -1)])
def test_a_new_topic_is_as_safe_as_its_model_and_covers_the_window(pipeline, kept, wanted):
    prepare(pipeline, model(pipeline, kept))
    assert safety(pipeline) == (wanted, 2)


def test_so_is_one_that_a_producer_finds_missing(pipeline):
    destinations = Destinations(pipeline.kafka, Troubles().loss)
    asyncio.run(destinations.prepare([pipeline.output], [model(pipeline)]))
    assert safety(pipeline) == (30 * DAY, 2)


def test_a_caller_chooses_the_window_and_other_settings(pipeline, caplog):
    like, window = model(pipeline), timedelta(days=45)
    prepare(pipeline, like, window=window, configs={"cleanup.policy": "compact"})
    assert safety(pipeline) == (45 * DAY, 2)
    assert configs(pipeline, pipeline.output)["cleanup.policy"] == "compact"
    asyncio.run(topics.warn_of_short_retention(pipeline.kafka, [like, pipeline.output], window))
    (warning,) = (text for text in caplog.messages if "--window" in text)
    assert like in warning and f"from {DAY} to {45 * DAY}" in warning


@pytest.mark.parametrize(
    ("refused", "wanted"),
    [
        (("retention.ms", str(30 * DAY)), (9 * DAY, 2)),
        (("min.insync.replicas", "2"), (30 * DAY, 1)),
    ],
)
def test_a_refused_setting_is_named_and_costs_no_other(pipeline, refuse, caplog, refused, wanted):
    like = model(pipeline, 9 * DAY)
    refuse(lambda *setting: setting == refused)
    prepare(pipeline, like)
    assert safety(pipeline) == wanted and f"refused {'='.join(refused)} for" in caplog.text


def test_a_setting_that_the_caller_needs_is_never_given_up(pipeline, refuse):
    refuse(lambda name, _: name == "cleanup.policy")
    with pytest.raises(KafkaBlocked, match=r"by hand, with cleanup\.policy=compact"):
        prepare(pipeline, pipeline.input, configs={"cleanup.policy": "compact"})


def test_a_broker_that_describes_no_settings_still_covers_the_window(pipeline, monkeypatch, caplog):
    async def unsupported(*_):
        raise IncompatibleBrokerVersion

    with monkeypatch.context() as patch:
        patch.setattr(AIOKafkaAdminClient, "describe_configs", unsupported)
        prepare(pipeline, pipeline.input)
    assert safety(pipeline) == (30 * DAY, 1) and "grant DescribeConfigs" in caplog.text
