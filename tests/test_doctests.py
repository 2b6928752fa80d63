"""Runs the examples in the source's docstrings.

pytest's --doctest-modules would import `common/values.py` as `common.values`, not as installed.
"""

import doctest
import tomllib
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FOLDERS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
WITH_EXAMPLES = sorted(
    ".".join(["needrate", *path.relative_to(ROOT).with_suffix("").parts]).removesuffix(".__init__")
    for folder in FOLDERS.values()
    for path in (ROOT / folder).rglob("*.py")
    if ">>> " in path.read_text()
)


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_in_docstrings_give_what_they_show(name):
    failed, attempted = doctest.testmod(import_module(name), verbose=False)
    assert attempted > 0
    assert failed == 0
