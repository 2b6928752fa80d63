import signal

import pytest

from needrate.common.errors import NeedrateError
from needrate.sandbox import supervision
from needrate.sandbox.supervision import Program, Supervisor, end_leftovers
from support.pipeline import wait_for


def test_a_program_that_keeps_failing_at_the_start_is_an_error_with_its_last_words(tmp_path):
    with Supervisor(tmp_path, print) as supervisor, pytest.raises(NeedrateError, match="no port"):
        supervisor.start({"broken": ["sh", "-c", "echo no port; exit 1"]}, tmp_path)
        supervisor.until(lambda: None)


def test_a_long_log_is_set_aside_and_begun_again(tmp_path, monkeypatch):
    monkeypatch.setattr(supervision, "MOST_LOG_BYTES", 1000)
    with Supervisor(tmp_path, print) as supervisor:
        supervisor.start({"loud": ["sh", "-c", "printf %2000s; exec sleep 100"]}, tmp_path)
        supervisor.until(lambda: (tmp_path / "loud.log.1").exists() or None)
    assert [(tmp_path / name).stat().st_size for name in ("loud.log", "loud.log.1")] == [0, 2000]


def test_a_program_that_an_earlier_run_left_is_ended(tmp_path):
    (left := Program("left", ["sleep", "100"], tmp_path, tmp_path)).start()
    end_leftovers(tmp_path)
    assert wait_for(left.poll) == -signal.SIGKILL
