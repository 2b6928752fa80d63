import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient

from benchmarks.apicurio import Apicurio
from support import paper


@pytest.fixture(scope="session")
def apicurio(tmp_path_factory):
    with Apicurio(tmp_path_factory.mktemp("apicurio")) as server:
        yield server


@pytest.fixture
def client(apicurio):
    return SchemaRegistryClient({"url": apicurio.url})


@pytest.fixture
def pipeline(pipeline, apicurio):
    pipeline.registry.publish(paper.model())
    pipeline.env["NEEDRATE_SCHEMA_REGISTRY"] = apicurio.url
    return pipeline
