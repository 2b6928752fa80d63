import os
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from needrate.registry.registry import Registry
from needrate.sandbox.programs import kafka_jars, redis_server
from needrate.sandbox.servers import Server, Servers, sandbox
from support.pipeline import Pipeline

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def docker_answers():
    if "DOCKER_HOST" not in os.environ and not Path("/var/run/docker.sock").exists():
        return False
    import docker

    try:
        return docker.from_env(timeout=5).ping()
    except (docker.errors.DockerException, OSError):
        return False


@pytest.fixture(scope="session")
def servers():
    """A real Kafka and a real Redis, which tests share and must not stop."""
    if not docker_answers():
        with sandbox() as local:
            yield local
        return
    from testcontainers.community.kafka import KafkaContainer
    from testcontainers.community.redis import RedisContainer

    broker = KafkaContainer().with_kraft()
    for setting in ("REPLICATION_FACTOR", "MIN_ISR"):
        broker.with_env(f"KAFKA_TRANSACTION_STATE_LOG_{setting}", "1")
    with broker as kafka, RedisContainer("redis:8") as redis:
        address = f"{redis.get_container_host_ip()}:{redis.get_exposed_port(6379)}"
        yield Servers(kafka.get_bootstrap_server(), f"redis://{address}/0")


@pytest.fixture
def registry(servers):
    return Registry(servers.redis, f"model-{uuid.uuid4().hex[:8]}")


@pytest.fixture
def pipeline(servers, tmp_path):
    with Pipeline(servers, tmp_path) as made:
        yield made


def pytest_sessionstart(session):
    """Forget the user's own settings."""
    for name in [name for name in os.environ if name.startswith("NEEDRATE_")]:
        del os.environ[name]
    # Tests start many short-lived servers, whose optimising compiler would cost more than it saves.
    os.environ["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"servers", "pipeline", "broker", "redis", "browser"}.intersection(item.fixturenames):
            item.add_marker("servers")


def pytest_collection_finish(session):
    """Fetch the servers before any test's clock starts."""
    if any(item.get_closest_marker("servers") for item in session.items):
        redis_server(), kafka_jars()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """So that `make check` stays free of servers."""
    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("servers"):
            patch.setattr(Server, "start", lambda _: pytest.fail("add @pytest.mark.servers"))
        return (yield)
