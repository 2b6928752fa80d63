"""The last release's code, to compare today's with."""

import io
import subprocess
import zipfile
from pathlib import Path

import orjson

ROOT = Path(__file__).parent.parent
RELEASE = orjson.loads((ROOT / "tests/release/released.json").read_bytes())["commit"]


def unpack_release(folder: Path) -> Path:
    """Gives what to put in PYTHONPATH."""
    archive = subprocess.check_output(["git", "archive", "--format=zip", RELEASE], cwd=ROOT)
    zipfile.ZipFile(io.BytesIO(archive)).extractall(folder / "release" / "needrate")
    return folder / "release"
