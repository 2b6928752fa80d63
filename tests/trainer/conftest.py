import pytest

from needrate.trainer.choices import learning
from needrate.trainer.experts import fitted_method


@pytest.fixture
def brief_search(monkeypatch):
    """One fold and few rounds, for tests that need a trained model but not the best one."""
    monkeypatch.setattr(fitted_method, "_ENOUGH_HELD_BACK", 1)
    monkeypatch.setattr(fitted_method, "_PATIENCE", 1)
    monkeypatch.setattr(learning, "_ROUNDS", (6, 3))
