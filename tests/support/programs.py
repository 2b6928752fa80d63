"""Programs that only the tests need."""

import os
import shutil

import pytest

from needrate.sandbox.programs import from_conda_forge


def installed(*names):
    """Without it a test is skipped, except in CI."""
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"install {names[0]}")
    return path


def geckodriver():
    return shutil.which("geckodriver") or from_conda_forge("geckodriver") / "bin/geckodriver"
