"""Connects to Redis, and turns its failures into messages that hold no password."""

import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis
from pydantic import ValidationError
from redis.backoff import NoBackoff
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

from .replicated import PrimaryPool

_TIMEOUT_SECONDS = 5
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
