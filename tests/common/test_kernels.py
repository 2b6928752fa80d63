import os
import subprocess
import sys
import threading

import numpy as np
import pytest

from needrate.common import kernels
from support import paper, sample_kernels

CALLER = """
from needrate.common.kernels import kernel
from callee import scaled

@kernel
def twice(number: int) -> int:
    return scaled(scaled(number))
"""
CALLEE = """
from needrate.common.kernels import routine
FACTOR = {}

@routine
def scaled(number):
    return FACTOR * number
"""
# Root may write anywhere, so a file stands in the way of the folder beside the code.
RUN = """
import sys
from pathlib import Path
from needrate.common import compiler
usual = compiler._folders
compiler._folders = lambda: [Path(sys.argv[1]), *list(usual())[1:]]
from caller import twice
print(twice(1))
"""


def test_machine_code_is_kept_until_anything_in_it_changes(tmp_path):
    def run(first="caller.py/kernels", **variables):
        env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "TMPDIR": str(tmp_path)}
        command = [sys.executable, "-B", "-c", RUN, first]
        done = subprocess.run(
            command, cwd=tmp_path, env=env | variables, capture_output=True, text=True, check=True
        )
        return int(done.stdout), "Compiling" in done.stderr

    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "callee.py").write_text(CALLEE.format(2))
    assert [run(), run()] == [(4, True), (4, False)]
    (kept,) = (tmp_path / "cache/needrate/kernels").iterdir()
    homeless = {"XDG_CACHE_HOME": str(tmp_path / "caller.py")}
    assert run(str(kept.parent), **homeless) == (4, False)

    kept.write_bytes(kept.read_bytes()[:-100])
    assert run() == (4, True)
    (tmp_path / "callee.py").write_text(CALLEE.format(3))
    assert [run(**homeless), run(**homeless)] == [(9, True), (9, False)]


def test_a_temporary_folder_that_others_can_write_is_not_trusted(tmp_path, monkeypatch):
    from needrate.common.compiler import _folders

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    *_, private = _folders()
    assert private.parent == tmp_path
    private.chmod(0o777)
    assert private not in _folders()


@pytest.mark.parametrize(
    "wrong",
    [np.ones(4), np.ones(8, "f4")[::2], np.ones((2, 2), "f4")],
    ids=["type", "gaps", "shape"],
)
def test_no_argument_makes_a_kernel_compile_again(wrong):
    with pytest.raises(TypeError):
        sample_kernels.elementary(wrong)
    ask = kernels.bound(sample_kernels.scaled, sample_kernels.Scale(2.0, np.ones(1)))
    assert [ask(np.ones(2, "f4")).tolist() for _ in range(2)] == [[3, 3]] * 2
    with pytest.raises(TypeError):
        ask(wrong)


def test_a_prepared_model_has_no_kernel_left_to_load():
    paper.model().prepared()
    assert [each for each in kernels._kernels if "machine_code" not in vars(each)] == []


def test_python_runs_while_a_kernel_does():
    flags = np.zeros(2, np.intp)
    waiting = threading.Thread(target=sample_kernels.wait_for_reply, args=(flags,))
    waiting.start()
    while not flags[0]:
        pass
    flags[1] = 1
    waiting.join()
    assert flags.tolist() == [2, 1]


def test_vector_maths_agrees_with_numpy():
    random = np.random.default_rng(0)
    numbers = (random.normal(size=3001) * np.exp(3 * random.normal(size=3001))).astype("f4")
    numbers[:3] = 0, 1e17, -1e-30
    exact = numbers.astype(float)
    asinhs, exps, total, largest = sample_kernels.elementary(numbers)
    assert asinhs == pytest.approx(np.arcsinh(exact), rel=3e-7, abs=3e-7)
    assert exps == pytest.approx(np.exp(-abs(exact)), rel=3e-6, abs=1e-37)
    assert (total, largest) == pytest.approx((np.logaddexp.reduce(exact), exact.max()))
    small = -abs(numbers[3:]).clip(max=30) - 5
    assert sample_kernels.elementary(small)[2:] == pytest.approx(
        (np.logaddexp.reduce(small.astype(float)), small.max()), abs=1e-6
    )
    assert sample_kernels.elementary(np.full(3, -np.inf, "f4"))[2] == -np.inf


def test_each_instruction_does_what_its_python_says():
    table = np.random.default_rng(0).normal(size=(10, 8)).astype("f4")
    compiled, plain = table.copy(), table.copy()
    got, wanted = sample_kernels.with_lanes(compiled), sample_kernels.with_lanes.function(plain)
    assert got == pytest.approx(wanted, abs=1e-5)
    assert compiled == pytest.approx(plain, abs=1e-5)
    assert not np.allclose(plain, table)


def test_every_finite_half_is_read_exactly():
    halves = np.arange(1 << 16).astype(np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)].reshape(-1, 8)
    assert np.array_equal(sample_kernels.widened(halves.view(np.int16)), halves)


@pytest.mark.parametrize("size", [0, 1, 7, 3000])
def test_sorting_is_stable(size):
    keys = np.random.default_rng(size).integers(size // 3 + 1, size=size)
    assert sample_kernels.order_of(keys).tolist() == keys.argsort(kind="stable").tolist()
