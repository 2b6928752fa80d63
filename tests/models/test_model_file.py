import base64
import json
import os
import pickle
import zlib
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

from needrate.models import Model, NeedrateError, blocks
from needrate.models.document import Training
from support import catalogues, paper
from support.additions import without_additions

SAMPLES = Path(__file__).parent.parent / "samples"


def test_a_saved_model_loads_with_the_same_digest_and_answers(tmp_path):
    model = paper.model()
    model.save(tmp_path / "model.json")
    for copy in (Model.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert copy.digest == model.digest
        assert copy.predict([paper.CUSTOMER]) == model.predict([paper.CUSTOMER])


def test_the_digest_covers_scoring_and_not_the_training_record():
    assert paper.model(training=Training(rows=9, settings={})).digest == paper.model().digest
    assert paper.model(variant=1).digest != paper.model().digest


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("model-*.json")), ids=lambda path: path.name)
def test_every_stored_format_still_opens_with_its_digest_and_answers(sample):
    expected = json.loads(sample.with_name(f"answers-{sample.name}").read_text())
    model = Model.load(sample)
    assert model.digest == expected["digest"]
    answers = model.predict(expected["profiles"], **expected.get("asked", {}))
    assert without_additions(answers, expected["answers"]) == expected["answers"]
    assert model.to_json() == sample.read_bytes()

    rewritten = Model.from_json(Model(model.document).to_json(), "format 3")
    assert rewritten.predict(expected["profiles"], **expected.get("asked", {})) == answers


@pytest.mark.parametrize("sample", ["model-1-fitted.json", "model-2-history.json"])
def test_an_upgrade_finds_the_customer_and_time_columns(sample):
    fields = json.loads((SAMPLES / sample).read_text())
    fields["training"] = {"rows": 1, "settings": {"customer": "who", "time": "when"}}
    model = Model.from_json(json.dumps(fields).encode(), sample)
    assert (model.document.customer_column, model.document.time_column) == ("who", "when")
    assert model.digest == Model.load(SAMPLES / sample).digest


@pytest.mark.parametrize("layout", [None, {}, {"indent": 2, "sort_keys": True}, {"indent": 4}])
def test_arrays_of_several_blocks_come_back_however_the_json_is_laid_out(layout):
    model = catalogues.model(30_000, with_history=True, packed=True)
    content = model.to_json()
    assert json.loads(content)["products"]["ids"]["blocks"] == [0, 3]
    if layout is not None:
        content = json.dumps(json.loads(content), **layout).encode()
    copy = Model.from_json(content, "model.json")
    assert copy.digest == model.digest
    assert copy.document.products.columns == model.document.products.columns
    assert (copy.document.history.products == model.document.history.products).all()


def block(content):
    return base64.b64encode(content).decode()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda d: d["blocks"].pop(), "damaged at history.products"),
        (lambda d: d["blocks"].reverse(), "damaged at products.ids"),
        (lambda d: d["blocks"].insert(0, "?"), "not a needrate model"),
        (lambda d: d["blocks"].insert(0, block(b"not zlib")), "a block can't be read"),
        (lambda d: d["blocks"].insert(0, block(zlib.compress(b"[]")[:-2])), "cut short"),
        (lambda d: d["blocks"].insert(0, block(zlib.compress(b" " * (2 << 20)))), "all pass"),
        (lambda d: d["products"]["ids"].update(shape=[9]), "do not have its shape"),
        (lambda d: d["products"]["ids"].update(type="object"), "damaged at products.ids.type"),
        (lambda d: d["products"].update(ids=d["products"]["rating_counts"]), "products.ids"),
        (lambda d: d["products"].update(rating_counts=d["products"]["ids"]), "rows of numbers"),
    ],
)
def test_damaged_blocks_are_refused(damage, message, monkeypatch):
    monkeypatch.setattr(blocks, "_MOST_BYTES_UNPACKED", 1 << 20)
    document = json.loads((SAMPLES / "model-3-packed.json").read_text())
    damage(document)
    with pytest.raises(NeedrateError, match=message):
        Model.from_json(json.dumps(document).encode(), "model.json")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda d: d.update(format=99), "format 99.*upgrade needrate"),
        (lambda d: d.pop("format"), "not a needrate model"),
        (lambda d: d["experts"][0].update(weight=-1), "damaged at experts.0.weight"),
        (lambda d: d["experts"][0].update(beliefs=[1]), "one belief a rating"),
        (lambda d: d["experts"][0].update(id=3), "share an id"),
        (lambda d: d["experts"][0]["when"].update(Age=["Z"]), 'condition on "Age"'),
        (lambda d: d["experts"][0]["when"].update(Z=["Y"]), '"Z" is used'),
        (lambda d: d["ratings"].update(base_rates=[1, 1, 1]), "sum to 1"),
    ],
)
def test_a_damaged_file_is_refused_with_the_place(damage, message):
    document = json.loads(paper.model().to_json())
    damage(document)
    with pytest.raises(NeedrateError, match=message):
        Model.from_json(json.dumps(document).encode(), "model.json")


def test_a_missing_file_suggests_its_neighbour(tmp_path):
    paper.model().save(tmp_path / "model.json")
    with pytest.raises(NeedrateError, match=r'did you mean "model\.json"'):
        Model.load(tmp_path / "modle.json")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_are_taken_with_their_gaps(frame):
    profiles = [paper.CUSTOMER, paper.CUSTOMER | {"CPU": None}]
    assert paper.model().predict(frame(profiles)) == paper.model().predict(profiles)


def test_a_bare_profile_is_refused_with_the_fix():
    with pytest.raises(NeedrateError, match=r"pass \[profile\]"):
        paper.model().predict(paper.CUSTOMER)


def test_a_model_past_the_size_limit_is_refused(tmp_path):
    paper.model().save(path := tmp_path / "huge.json")
    os.truncate(path, (256 << 20) + 1)
    with pytest.raises(NeedrateError, match="over the 256 MiB"):
        Model.load(path)
