import os
import re
import signal
import socket
import subprocess

import pytest

from support.pipeline import NEEDRATE, run, wait_for

pytestmark = pytest.mark.servers


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_the_demo_changes_a_visitors_list_judges_a_rollout_and_cleans_up(tmp_path):
    done = run("demo", "--seconds", 1, env={"TMPDIR": str(tmp_path)})
    assert done.returncode == 0, done.stderr
    lists = re.findall(r"Their list, by version (\d):\n((?:  .*\n){3})", done.stdout)
    versions, (new, viewed, bought, sold_out, reviewed) = zip(*lists, strict=True)
    assert versions == ("1", "1", "1", "1", "3") and "has promoted it" in done.stdout
    assert "Because" not in new and "Because you viewed Espresso Machine" in viewed
    assert bought.count("Because you bought Espresso Machine") == reviewed.count(" stars ") == 3
    gone = re.search(r"(.*) sells out\.", done.stdout)[1]
    assert gone in bought and gone not in sold_out + reviewed
    assert re.search("Its password is [0-9a-f]{32}", done.stdout)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_the_servers_die_with_the_command(tmp_path, how):
    env = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [*NEEDRATE, "sandbox"], stdout=subprocess.PIPE, text=True, env=env
    ) as box:
        ports = [int(re.search(r"127.0.0.1:(\d+)", box.stdout.readline())[1]) for _ in range(2)]
        token = box.stdout.readline()
        running = all(map(listens, ports))
        box.send_signal(how)
    assert running and re.fullmatch("export NEEDRATE_TOKEN=[0-9a-f]{32}\n", token)
    wait_for(lambda: not any(map(listens, ports)) and not list(tmp_path.iterdir()))
