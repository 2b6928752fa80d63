import mmap

import numpy as np
import pytest

from needrate.models import Model
from needrate.recommend.catalogue import Listing
from needrate.registry.shared_models import SharedModels
from support import catalogues, choosers, paper

ASKED = [
    {"profiles": [{}], "history": {"p1": "5"}, **more}
    for more in ({}, {"where": {"brand": "acme"}})
]


def is_mapped(array):
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(getattr(array, "obj", None), mmap.mmap)


def test_only_the_first_process_builds_a_model_and_all_map_its_arrays(tmp_path):
    model = Model(choosers.document(3, 3000))
    first = SharedModels(tmp_path).get(model.digest, lambda: model)
    second = SharedModels(tmp_path).get(model.digest, lambda: pytest.fail("it is built again"))
    change = {"p2": Listing({"price": 1}), "new": Listing({"brand": "acme"})}
    for shared in first, second:
        assert (shared.digest, bytes(shared.to_json())) == (model.digest, model.to_json())
        for asked in ASKED:
            assert shared.predict(**asked) == model.predict(**asked)
            assert shared.updated(change).predict(**asked) == model.updated(change).predict(**asked)
        today = shared.updated(change)
        assert is_mapped(today._chooser.weighings["for_you"].channels.strengths)
        assert is_mapped(today._scorer.rater.factors.vectors.rows)


def test_old_versions_leave_the_folder_and_still_answer(tmp_path):
    models = [Model(catalogues.document(seed, 3000, with_history=True)) for seed in range(5)]
    shared = [SharedModels(tmp_path).get(model.digest, lambda m=model: m) for model in models]
    assert len(list(tmp_path.glob("model-*"))) == 3
    assert shared[0].predict(**ASKED[0]) == models[0].predict(**ASKED[0])


def test_a_folder_that_takes_nothing_costs_only_the_sharing(tmp_path, caplog):
    assert SharedModels(tmp_path / "gone").get("digest", paper.model).digest == paper.model().digest
    assert "has its own copy of the model" in caplog.text
