"""Stops a producer that has batches which it can't send.

`stop` waits for them, and an idempotent producer retries for ever. It would go on in the
background, and might write an old batch long after its replacement had.
"""

from typing import Any


def stop_sending(producer: Any) -> None:
    producer._closed = True
    if task := producer._sender.sender_task:
        task.cancel()
