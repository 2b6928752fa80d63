import os
import shutil
from pathlib import Path

import pytest

from needrate.loop import folder as folders
from needrate.loop.folder import InUse, locked
from needrate.models import NeedrateError


@pytest.fixture
def path(tmp_path):
    return shutil.copytree(Path(__file__).parent.parent / "samples/ratings-1", tmp_path / "data")


def stars(folder):
    return [row["stars"] for row in folder.rows(list)[0]]


def test_format_1_opens_whole_and_for_one_run_at_a_time(path):
    with locked(path, "books") as folder:
        assert (stars(folder), folder.state.untried) == (["5", "2"], 2)
        assert folder.state.offsets == {"offset:rating-feedback:0": 2}
        with pytest.raises(InUse), locked(path, "books"):
            pass


def test_a_run_that_dies_between_its_two_writes_doubles_nothing(path, monkeypatch):
    new = [{"stars": "3"}], {"offset:rating-feedback:0": 3}
    with monkeypatch.context() as patch, locked(path, "books") as folder:
        patch.setattr(folders.Folder, "_save", lambda _: None)
        folder.add(*new)
    with locked(path, "books") as folder:
        assert folder.state.offsets == {"offset:rating-feedback:0": 2}
        folder.add(*new)
        assert stars(folder) == ["5", "2", "3"]


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (lambda state: state.unlink(), "no state.json"),
        (lambda state: state.write_text('{"format": 2}'), "too new"),
        (lambda state: state.write_text('{"format": 1, "name": "films"}'), 'ratings of "films"'),
        (lambda state: state.with_name("ratings-00001.jsonl").write_text("{"), "00001.jsonl is da"),
    ],
)
def test_a_folder_that_cant_be_trusted_is_refused(path, harm, words):
    harm(path / "state.json")
    with pytest.raises(NeedrateError, match=words), locked(path, "books") as folder:
        stars(folder)


def test_an_open_folder_is_closed_and_rid_of_what_a_killed_run_left(path):
    for name in ".0123456789abcdef.draft", "ratings-00002.jsonl", "purchases-00001.jsonl":
        (path / name).write_text('{"needrate.customer": "forgotten"}')
    for file in path, *path.iterdir():
        file.chmod(0o755)
    with locked(path, "books") as folder:
        assert not any("forgotten" in file.read_text() for file in path.iterdir())
        folder.add([{"stars": "3"}], {})
        assert stars(folder) == ["5", "2", "3"]
    assert {file.stat().st_mode & 0o077 for file in (path, *path.iterdir())} == {0}


def test_a_file_reaches_the_disk_before_its_name_and_a_part_before_the_state(path, monkeypatch):
    steps, rename = [], os.replace
    with locked(path, "books") as folder:
        monkeypatch.setattr(os, "fsync", lambda file: steps.append(os.fstat(file).st_ino))
        monkeypatch.setattr(os, "replace", lambda *names: (steps.append("rename"), rename(*names)))
        folder.add([{"stars": "3"}], {})
    part, state, parent = (
        (path / name).stat().st_ino for name in ("ratings-00002.jsonl", "state.json", ".")
    )
    assert steps == [part, "rename", parent, state, "rename", parent]
