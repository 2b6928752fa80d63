import pytest

from support import paper


@pytest.fixture
def pipeline(pipeline):
    pipeline.registry.publish(paper.model())
    return pipeline
