"""Redis behind Sentinel, and Redis Cluster.

All of a name's keys but its customers share one slot. So in both setups they are on one primary,
and a plain client will do, if it follows that primary wherever it goes.
"""

import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any
from urllib.parse import unquote, urlsplit
from weakref import WeakSet, ref

import redis
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode, RedisCluster
from redis.connection import parse_url
from redis.crc import key_slot
from redis.retry import Retry

Address = tuple[str, int]

_ASK_SECONDS = 0.5
_LOOK_SECONDS = 0.5


class _Following:
    """A connection that goes to wherever its pool's primary is now."""

    def __init__(self, pool: "PrimaryPool", **options: Any) -> None:
        super().__init__(**options)
        self._pool = ref(pool)

    def _connect(self) -> Any:
        pool = self._pool()
        assert pool
        self.host, self.port = pool.locate()
        pool.sockets.add(opened := super()._connect())  # type: ignore[misc]
        return opened


class PrimaryPool(redis.ConnectionPool):
    """Raises ValueError or TypeError for a URL that is not valid."""

    def __init__(self, url: str, key: str, **timeouts: Any) -> None:
        parts = urlsplit(url.replace("[", "<").replace("]", ">"))
        wire, _, self.setup = parts.scheme.partition("+")
        login, at, hosts = parts.netloc.rpartition("@")
        path = parts.path.strip("/")
        service, _, database = path.partition("/") if self.setup == "sentinel" else ("", "", path)
        if self.setup not in ("sentinel", "cluster") or (self.setup == "sentinel") != bool(service):
            raise ValueError
        options = dict(parse_url(f"{wire}://{login}{at}host/{database}?{parts.query}"))  # type: ignore[no-untyped-call]
        del options["host"]
        base = options.pop("connection_class", redis.Connection)
        of_sentinel = {n: options.pop(f"sentinel_{n}", None) for n in ("username", "password")}
        self.address = f"{hosts}/{path}".replace("<", "[").replace(">", "]")
        self._options: dict[str, Any] = options | timeouts | {"ssl": wire == "rediss"}
        self._options.pop("db", None)
        quick = {"socket_timeout": _ASK_SECONDS, "socket_connect_timeout": _ASK_SECONDS}
        self._for_guides: dict[str, Any] = self._options | quick | (of_sentinel if service else {})
        self._seeds = [_address(one, 26379 if service else 6379) for one in hosts.split(",")]
        self._guides = deque(self._seeds)
        """Those who may know where the primary is."""
        self._clients: dict[Address, redis.Redis] = {}
        self._ask: Callable[[Any], Address] = (
            partial(_ask_sentinel, unquote(service)) if service else partial(self._ask_node, key)
        )
        self._primary: Address | None = None
        self._locating = threading.Lock()
        self.sockets = WeakSet[socket.socket]()
        following: Any = type("Following", (_Following, base), {})
        super().__init__(following, pool=self, **options | timeouts)

    @cached_property
    def cluster(self) -> RedisCluster:
        """For keys in other slots."""
        return RedisCluster(
            startup_nodes=[ClusterNode(*address) for address in self._seeds],  # type: ignore[no-untyped-call]
            require_full_coverage=False,
            **dict[str, Any](self._options, retry=Retry(NoBackoff(), 1)),
        )

    def locate(self) -> Address:
        """If the primary has moved, this ends every connection to the old one.

        That one may be frozen, or may go on for a while as if nothing had happened.
        """
        with self._locating:
            found = self._find()
            if self._primary is None:
                threading.Thread(target=_follow, args=(ref(self),), daemon=True).start()
            elif found != self._primary:
                for opened in list(self.sockets):
                    with suppress(OSError):
                        socket.socket.shutdown(opened, socket.SHUT_RDWR)
            self._primary = found
            return found

    def _find(self) -> Address:
        failure: Exception = redis.ConnectionError()
        for _ in range(len(self._guides)):
            if (guide := self._guides[0]) not in self._clients:
                self._clients[guide] = redis.Redis(guide[0], guide[1], **self._for_guides)
            try:
                return self._ask(self._clients[guide])
            except redis.RedisError as error:
                failure = error
                self._guides.rotate(-1)
        if self._primary:  # It may well be there still.
            return self._primary
        raise failure

    def _ask_node(self, key: str, node: Any) -> Address:
        slot, found = key_slot(key.encode()), None
        for first, last, *holders in node.execute_command("CLUSTER", "SLOTS"):
            addresses = [(host.decode() or self._guides[0][0], port) for host, port, *_ in holders]
            self._guides.extend(set(addresses).difference(self._guides))
            found = addresses[0] if first <= slot <= last else found
        if not found:
            raise redis.ConnectionError(f"no node holds slot {slot}")
        return found


def _ask_sentinel(service: str, sentinel: Any) -> Address:
    if not (found := sentinel.execute_command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", service)):
        raise redis.ConnectionError(f'its sentinels know no primary named "{service}"')
    return found[0].decode(), int(found[1])


def _follow(pool: Callable[[], PrimaryPool | None]) -> None:
    while True:
        time.sleep(_LOOK_SECONDS)
        if (alive := pool()) is None:
            return
        alive.locate()
        del alive


def _address(text: str, usual_port: int) -> Address:
    parts = urlsplit("//" + text.replace("<", "[").replace(">", "]"))
    if not parts.hostname:
        raise ValueError
    return parts.hostname, parts.port or usual_port
