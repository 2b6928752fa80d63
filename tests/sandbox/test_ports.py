import socket
import subprocess
import sys

import pytest

from needrate.common.errors import NeedrateError
from needrate.sandbox import ports
from needrate.sandbox.shop_folder import KAFKA, REDIS, ShopFolder


def test_processes_never_get_the_same_port_though_none_listens_yet(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    script = "from needrate.sandbox.ports import *; print(*(free_port() for _ in range(200)))"
    command = [sys.executable, "-c", script]
    callers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    assert len({port for caller in callers for port in caller.communicate()[0].split()}) == 600


def test_ports_come_round_again_but_not_one_in_use(tmp_path, monkeypatch):
    first, used, last = three = sorted(ports.free_port() for _ in range(3))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(ports, "_PORTS", three)
    with socket.create_server((ports.LOOPBACK, used)):
        assert [ports.free_port() for _ in range(4)] in ([first, last] * 2, [last, first] * 2)
        monkeypatch.setattr(ports, "_PORTS", [used])
        with pytest.raises(NeedrateError, match="no port"):
            ports.free_port()


def test_a_reserved_port_looks_taken_though_its_server_can_listen():
    with ports.reserve(port := ports.free_port()):
        assert not ports.is_free(port) and not ports.reserve(port)
        socket.create_server((ports.LOOPBACK, port)).close()
    assert ports.is_free(port)


def test_only_a_shop_with_servers_of_its_own_needs_the_cache(tmp_path, monkeypatch):
    (blocked := tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(blocked))
    folder = ShopFolder.open_or_new(tmp_path, "shop")
    asked = {"api": 8001, "dashboard": 8002}
    with pytest.raises(NeedrateError, match="set XDG_CACHE_HOME"):
        folder.take_ports(asked)
    folder.take_variables({KAFKA: "kafka:9092", REDIS: "redis://redis"})
    folder.take_ports(asked)
    assert folder.settings.ports == asked
