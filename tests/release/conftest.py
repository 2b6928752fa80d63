import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from release import shop
from release.checkout import has_commit, unpack
from release.compatibility import read_record


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    commit, _ = read_record()
    if not has_commit(commit):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"git lacks the released commit {commit}; run `git fetch --unshallow`")
    return unpack(commit, tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def released_models(release, tmp_path_factory):
    """By method, a model file that the release trained."""
    folder = tmp_path_factory.mktemp("models")
    shop.write_ratings(table := folder / "ratings.csv", rows=480)
    models = {method: folder / f"{method}.json" for method in ("fitted", "paper")}

    def train(method):
        options = ["--rating=Stars", "--product=Tent", "--method", method]
        if method == "fitted":  # Its search takes longer with each expert.
            options.append("--max-experts=12")
        release.needrate("train", table, *options, "-o", models[method])

    with ThreadPoolExecutor() as threads:
        list(threads.map(train, models))
    return models
