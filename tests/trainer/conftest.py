import pytest

from needrate.trainer.choices import learning
from needrate.trainer.experts import rehearsal


@pytest.fixture
def brief_search(monkeypatch):
    """One fold and few rounds, for tests that need a trained model but not the best one."""
    monkeypatch.setattr(rehearsal, "_ENOUGH_HELD_BACK", 1)
    monkeypatch.setattr(rehearsal, "_PATIENCE", 1)
    monkeypatch.setattr(learning, "_ROUNDS", (6, 3))
