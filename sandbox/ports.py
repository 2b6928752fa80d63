"""Loopback ports for servers that will listen later, and again after each restart."""

import random
import socket

from needrate.common.errors import NeedrateError

from .programs import locked_in_cache

LOOPBACK = "127.0.0.1"

_PORTS = range(20_000, 32_000)
"""Below those that the system lends to other programs."""


def free_port() -> int:
    """Ports are dealt in turn, as one that looks free may belong to a server that is not up yet."""
    with locked_in_cache("last-port") as record:
        last = int.from_bytes(record.read(2)) or random.choice(_PORTS)
        for port in sorted(_PORTS, key=lambda port: port <= last):
            if is_free(port):
                record.seek(0)
                record.write(port.to_bytes(2))
                return port
    raise NeedrateError(f"no port from {_PORTS[0]} to {_PORTS[-1]} is free at {LOOPBACK}")


def reserve(port: int) -> socket.socket | None:
    """If the port is free, a socket that makes it look taken to other needrates until it is closed.

    It holds the UDP port of that number, which leaves the TCP one to the server.
    """
    reservation = socket.socket(type=socket.SOCK_DGRAM)
    try:
        reservation.bind((LOOPBACK, port))
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        reservation.close()
        return None
    return reservation


def is_free(port: int) -> bool:
    if reservation := reserve(port):
        reservation.close()
    return bool(reservation)
