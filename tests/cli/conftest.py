import pytest

from support.pipeline import run


@pytest.fixture(scope="session")
def sample():
    return run("sample", "--rows", 400).stdout


@pytest.fixture
def table(tmp_path, sample):
    path = tmp_path / "ratings.csv"
    path.write_text(sample)
    return path
