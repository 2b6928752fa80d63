"""A change that was made is reported as made, and is made once."""

import socket
from urllib.parse import urlsplit

import pytest

from needrate.registry import transaction
from needrate.registry.redis_client import RedisUnavailable
from needrate.registry.registry import Registry
from support import paper
from support.pipeline import wait_for
from support.relay import relay


@pytest.fixture
def registry(registry):
    for number in range(3):
        registry.publish(paper.model(number))
    return registry


def rollbacks(registry):
    return [change.version for change in registry.history() if change.action == "rollback"]


@pytest.mark.parametrize("lost", ["the request", "the answer", "the request, for a while"])
def test_a_rollback_goes_back_once_when_its_connection_drops(servers, registry, lost):
    dropped = []

    def forward(client, server):
        while request := client.recv(1 << 16):
            if b"EVAL" in request and not dropped:
                dropped.append(request)
                client.shutdown(socket.SHUT_WR)
                if lost == "the answer":
                    server.sendall(request)
                    wait_for(lambda: rollbacks(registry))
                return
            if b"EVAL" in request and lost == "the request, for a while":
                with socket.create_connection(server.getpeername()) as late:
                    late.sendall(dropped[0])
                    late.recv(100)
            server.sendall(request)

    with relay(urlsplit(servers.redis).port, forward) as port:
        assert Registry(f"redis://127.0.0.1:{port}", registry.name).rollback() == 2
    assert dropped and rollbacks(registry) == [2] and registry.find(None).version == 2


def test_a_change_whose_fate_stays_unknown_says_so(servers, registry, monkeypatch):
    monkeypatch.setattr(transaction, "_SETTLE_SECONDS", 0, raising=False)
    dropped = []

    def forward(client, server):
        while not dropped and (request := client.recv(1 << 16)):
            server.sendall(request) if b"EVAL" not in request else dropped.append(request)

    with (
        relay(urlsplit(servers.redis).port, forward) as port,
        pytest.raises(RedisUnavailable, match="may have been made: see `needrate versions`"),
    ):
        Registry(f"redis://127.0.0.1:{port}", registry.name).rollback()


def test_a_publish_succeeds_though_its_name_cannot_be_listed(servers, registry):
    user = registry.name
    registry.client.execute_command("ACL", "SETUSER", user, "on", ">pw", "~*", "+@all", "-sadd")
    limited = Registry(servers.redis.replace("//", f"//{user}:pw@"), registry.name)
    assert limited.publish(paper.model(3)) == registry.find(None).version == 4
