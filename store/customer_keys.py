"""Reads and writes the keys of customers, which a Redis cluster spreads over its shards."""

import hashlib
from datetime import timedelta
from typing import Any

from needrate.registry.redis_client import for_any_key

SWAP = """
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
if ARGV[2] == '' then
  redis.call('UNLINK', KEYS[1])
else
  redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
end
return 1
"""


def digest_of(customer: str) -> str:
    return hashlib.blake2b(customer.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def get_all(client: Any, keys: list[str]) -> list[bytes | None]:
    shards = for_any_key(client)
    return list(getattr(shards, "mget_nonatomic", shards.mget)(keys)) if keys else []


def swap(client: Any, key: str, old: bytes | None, new: bytes | None, expiry: timedelta) -> bool:
    """Writes only if the key is as it was read. None stands for no key."""
    expiry_ms = expiry // timedelta(milliseconds=1)
    return bool(for_any_key(client).eval(SWAP, 1, key, old or b"", new or b"", expiry_ms))
