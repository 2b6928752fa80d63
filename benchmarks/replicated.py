"""Redis behind sentinels, and as a cluster, on loopback. The tests use these too."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import redis

from needrate.sandbox.ports import LOOPBACK, free_port
from needrate.sandbox.programs import redis_server
from needrate.sandbox.servers import RedisServer

_QUICK_SYNC = ["--repl-diskless-sync-delay", "0"]
_SLOTS = 16384


@dataclass(frozen=True)
class Replicated:
    url: str
    nodes: list[RedisServer]


class _Sentinel(RedisServer):
    _ready_line = "+monitor"

    def __init__(self, folder: Path, primary: RedisServer) -> None:
        super().__init__(folder)
        (folder / "sentinel.conf").write_text(
            f"bind {LOOPBACK}\nport {self.port}\n"
            f"sentinel monitor shop {LOOPBACK} {primary.port} 2\n"
            "sentinel down-after-milliseconds shop 2000\nsentinel failover-timeout shop 5000\n"
        )

    def command(self) -> list[str | Path]:
        return [redis_server(), "sentinel.conf", "--sentinel"]


def client_of(node: RedisServer) -> Any:
    return redis.Redis(LOOPBACK, node.port, decode_responses=True, protocol=2)


def _until(node: RedisServer, condition: Callable[[Any], object]) -> None:
    client = client_of(node)
    node.child.wait_until(lambda: condition(client), "Redis's nodes to agree")


def _is_in_step(client: Any) -> bool:
    return bool(client.info("replication").get("master_link_status") == "up")


@contextmanager
def behind_sentinels(folder: Path) -> Iterator[Replicated]:
    with ExitStack() as stack:
        primary = stack.enter_context(RedisServer(folder / "primary", _QUICK_SYNC))
        following = ["--replicaof", LOOPBACK, str(primary.port)]
        replica = stack.enter_context(RedisServer(folder / "replica", following))
        _until(replica, _is_in_step)
        sentinels = [stack.enter_context(_Sentinel(folder / f"s{n}", primary)) for n in range(3)]
        for one in sentinels:
            _until(
                one, lambda c: len(c.sentinel_sentinels("shop")) == 2 and c.sentinel_slaves("shop")
            )
        addresses = ",".join(f"{LOOPBACK}:{one.port}" for one in sentinels)
        yield Replicated(f"redis+sentinel://{addresses}/shop", [primary, replica])


@contextmanager
def as_cluster(folder: Path) -> Iterator[Replicated]:
    """Three primaries, and then a replica of each."""
    with ExitStack() as stack:
        nodes, buses = [], [free_port() for _ in range(6)]
        for bus in buses:
            options = f"--cluster-enabled yes --cluster-node-timeout 2000 --cluster-port {bus}"
            server = RedisServer(folder / str(bus), [*options.split(), *_QUICK_SYNC])
            nodes.append(stack.enter_context(server))
        clients = list(map(client_of, nodes))
        for number, client in enumerate(clients):
            client.execute_command("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
            if number < 3:
                slots = number * _SLOTS // 3, (number + 1) * _SLOTS // 3 - 1
                client.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
        for client in clients[1:]:
            client.execute_command("CLUSTER", "MEET", LOOPBACK, nodes[0].port, buses[0])
        for node, client, primary in zip(nodes[3:], clients[3:], clients, strict=False):
            name = primary.execute_command("CLUSTER", "MYID")
            _until(node, lambda c, name=name: name in c.execute_command("CLUSTER", "NODES"))
            client.execute_command("CLUSTER", "REPLICATE", name)
        for node in nodes[3:]:
            _until(node, _is_in_step)
        for node in nodes:
            _until(node, lambda c: c.execute_command("CLUSTER", "NODES").count("slave") == 3)
            _until(node, lambda c: "state:ok" in c.execute_command("CLUSTER", "INFO"))
        addresses = ",".join(f"{LOOPBACK}:{one.port}" for one in nodes[:3])
        yield Replicated(f"redis+cluster://{addresses}", nodes)
