import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

from needrate.common.errors import _EXTRAS
from support import paper

ROOT = Path(__file__).parent.parent
FOLDERS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]

WITHOUT_EXTRAS = f"""
import sys
sys.modules.update(dict.fromkeys({[name for names in _EXTRAS.values() for name in names]}))
"""


def python(code, *arguments):
    command = [sys.executable, "-c", WITHOUT_EXTRAS + code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_wheel_built_from_the_sdist_holds_every_file_and_nothing_else(tmp_path):
    for folder in FOLDERS.values():
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pyc*"))
    expected = {f"needrate/{f.relative_to(tmp_path)}" for f in tmp_path.rglob("*") if f.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run([sys.executable, "-m", "build", "--no-isolation"], cwd=tmp_path, check=True)
    names = zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))).namelist()
    assert {name for name in names if ".dist-info/" not in name} == expected


def test_a_worker_a_monitor_and_the_dashboard_need_no_extra_and_no_trainer():
    done = python(
        "import needrate.cli.stream_commands, needrate.cli.rollout_commands\n"
        "import needrate.stream.worker.worker\n"
        "import needrate.stream.monitor.monitor, needrate.pages.dashboard\n"
        "print([name for name in sys.modules if 'trainer' in name])"
    )
    assert (done.stdout, done.stderr) == ("[]\n", "")


def test_a_missing_extra_is_a_message_that_names_the_install_command(tmp_path):
    (table := tmp_path / "table.csv").write_text("Age,Rating\nM,Good\n")
    paper.model().save(model := tmp_path / "model.json")
    command = "from needrate.cli import main; main()"
    assert python(command, "--help").returncode == 0
    assert python(command, "predict", model, table).returncode == 0
    for done in (
        python(command, "train", table, "--rating=Rating"),
        python("from needrate.trainer import RatingClassifier"),
    ):
        assert done.stderr.endswith("pip install 'needrate[train]'\n")
    assert python(command, "demo").stderr.endswith("pip install 'needrate[all]'\n")
