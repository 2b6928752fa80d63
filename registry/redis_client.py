"""Connects to the primary Redis, and turns its failures into messages that hold no password."""

import re
import socket
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any
from urllib.parse import unquote, urlsplit
from weakref import WeakSet, ref

import redis
from pydantic import ValidationError
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode, RedisCluster
from redis.connection import parse_url
from redis.crc import key_slot
from redis.exceptions import (
    AskError,
    ClusterError,
    MasterDownError,
    MovedError,
    ReadOnlyError,
    RedisClusterException,
    TryAgainError,
)
from redis.retry import Retry

from needrate.common.errors import NeedrateError, first_problem

Address = tuple[str, int]

_TIMEOUT_SECONDS = 5
_ASK_SECONDS = 0.5
_LOOK_SECONDS = 0.5
_IN_FAILOVER = (ReadOnlyError, MasterDownError, ClusterError, AskError, TryAgainError)
# Scripts and pipelines wrap these in words of their own, so they are known by their text.
_PASSING = {
    "maxmemory": "is full; raise its maxmemory, or free some with `needrate prune`",
    "read only replica": "is a read-only replica; point NEEDRATE_REDIS at the primary",
    "good replicas": "is short of replicas; bring them back, or lower min-replicas-to-write",
    "MISCONF": "can't save to its disk, and so takes no writes; free some space there",
}


class RedisUnavailable(NeedrateError):
    """Redis did not answer. Trying again later may work."""


class RedisRefused(NeedrateError):
    """A password, an access rule or a certificate is wrong. Trying again will not help."""


def connect(url: str, key: str) -> redis.Redis:
    """To the primary that holds `key`."""
    options: dict[str, Any] = {
        "socket_timeout": _TIMEOUT_SECONDS,
        "socket_connect_timeout": _TIMEOUT_SECONDS,
        # A write that is sent twice could roll back twice, so callers do their own retrying.
        "retry": Retry(NoBackoff(), 0),
    }
    try:
        if "+" in url.partition(":")[0]:
            client = redis.Redis(connection_pool=PrimaryPool(url, key, **options))
        else:
            client = redis.Redis.from_url(url, **options)
        client.connection_pool.make_connection()
    except (ValueError, TypeError, redis.RedisError):
        # The library's message may quote the URL, and with it a password.
        raise NeedrateError(
            "NEEDRATE_REDIS is not a valid URL; write it as redis://[user:password@]host:port/0,"
            " redis+sentinel://host:port,host:port/SERVICE or redis+cluster://host:port,host:port."
            " For TLS, start with rediss. Percent-encode any punctuation in the password, and check"
            " the spelling of any options after the ?"
        ) from None
    return client


def for_any_key(client: redis.Redis) -> Any:
    """Call this within `translated_errors`."""
    pool = client.connection_pool
    return pool.cluster if isinstance(pool, PrimaryPool) and pool.setup == "cluster" else client


def address_of(client: redis.Redis) -> str:
    if isinstance(client.connection_pool, PrimaryPool):
        return client.connection_pool.address
    settings = client.connection_pool.connection_kwargs
    server = settings.get("path") or f"{settings.get('host')}:{settings.get('port', 6379)}"
    return f"{server}/{settings.get('db', 0)}"


@contextmanager
def translated_errors(client: redis.Redis) -> Iterator[None]:
    where = f"Redis at {address_of(client)}"
    try:
        yield
    except redis.exceptions.NoPermissionError as error:
        raise _denied(where, error) from None
    except redis.AuthenticationError as error:
        raise RedisRefused(
            f"{where} refused access ({error}); check the user and password in NEEDRATE_REDIS"
        ) from None
    except (redis.ConnectionError, redis.TimeoutError, redis.InvalidResponse) as error:
        cause = error.__context__
        if isinstance(cause, ssl.SSLError) and re.search("CERTIFICATE|ALERT|PEM", str(cause)):
            raise RedisRefused(
                f"TLS with {where} failed ({cause.reason or cause}); check the host name, and"
                " ssl_ca_certs, ssl_certfile and ssl_keyfile in NEEDRATE_REDIS"
            ) from None
        raise RedisUnavailable(
            f"can't reach {where} ({str(error).rstrip('.')}); check NEEDRATE_REDIS"
        ) from None
    except RedisClusterException as error:
        raise RedisUnavailable(f"can't reach the cluster of {where} ({error!s:.200})") from None
    except redis.RedisError as error:
        if isinstance(error, MovedError) and not isinstance(client.connection_pool, PrimaryPool):
            raise RedisRefused(
                f"{where} is a cluster; write redis+cluster:// in NEEDRATE_REDIS"
            ) from None
        if re.match("(?i)unknown command .h?get", str(error)):
            raise RedisRefused(
                f"{where} seems to be a sentinel; write redis+sentinel://host:port/SERVICE in"
                " NEEDRATE_REDIS"
            ) from None
        cause_of_wait = next((text for sign, text in _PASSING.items() if sign in str(error)), "")
        if cause_of_wait or isinstance(error, _IN_FAILOVER) or str(error).startswith("BUSY"):
            # The address may lead to a new primary now.
            client.connection_pool.disconnect(inuse_connections=False)
            cause_of_wait = cause_of_wait or f"can't serve this now ({error})"
            raise RedisUnavailable(f"{where} {cause_of_wait}") from None
        if re.search("ACL failure|executing the script can't|has no permissions", str(error)):
            raise _denied(where, error) from None
        raise NeedrateError(f"{where} refused a command: {error}") from None
    except ValidationError as error:
        raise NeedrateError(
            f"{where} holds a damaged record ({': '.join(first_problem(error))}); publish again"
            " under a new name, or delete this name's keys"
        ) from None


def _denied(where: str, error: Exception) -> RedisRefused:
    said = str(error).rpartition("caused error: ")[2].partition(" script: ")[0]
    return RedisRefused(f"{where} refused access ({said}); grant that with ACL SETUSER")


class _Following:
    """A connection that goes to wherever its pool's primary is now.

    redis-py has no public hook for choosing the address, so its version is pinned.
    """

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
    """For Redis behind Sentinel, and Redis Cluster. A wrong URL raises ValueError or TypeError.

    All of a name's keys but its customers share one slot. So in both setups they are on one
    primary, and a plain client will do, if it follows that primary wherever it goes.
    """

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
        self._seeds = [_address(host, 26379 if service else 6379) for host in hosts.split(",")]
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
