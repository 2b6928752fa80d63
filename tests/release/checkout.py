"""A copy of needrate's code, and how to make a subprocess run it."""

import io
import os
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Checkout:
    folder: Path
    env: dict[str, str]

    def python(self, *arguments):
        """What Python prints when it runs with this code."""
        command = [sys.executable, *map(str, arguments)]
        return subprocess.check_output(command, env=os.environ | self.env, text=True)

    def needrate(self, *arguments):
        return self.python("-m", "needrate.cli", *arguments)


TODAY = Checkout(ROOT, {})


def git(*arguments):
    return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, check=True).stdout


def has_commit(commit):
    try:
        git("cat-file", "-e", f"{commit}^{{commit}}")
    except (subprocess.CalledProcessError, FileNotFoundError):
        return False
    return True


def unpack(commit, parent):
    folder = parent / "needrate"
    zipfile.ZipFile(io.BytesIO(git("archive", "--format=zip", commit))).extractall(folder)
    checkout = Checkout(folder, {"PYTHONPATH": str(parent)})
    # `needrate` is a namespace package, so today's installed code could stand in unnoticed.
    packages = [marker.parent for marker in folder.glob("*/py.typed")]
    script = "".join(f"import needrate.{p.name} as p; print(*p.__path__)\n" for p in packages)
    assert folder / "cli" in packages
    assert checkout.python("-c", script).splitlines() == list(map(str, packages))
    return checkout
