"""Makes a write to a socket that has just closed an error which aiokafka expects.

uvloop raises RuntimeError there, where asyncio stays silent. That would end the client's task that
fetches metadata, and all who then asked for metadata would wait for ever. No setting chooses the
class of aiokafka's connections, so its method is replaced.
"""

from typing import Any

from aiokafka.conn import AIOKafkaConnection, CloseReason
from aiokafka.errors import KafkaConnectionError, KafkaError

stock_send = AIOKafkaConnection.send


def expect_closed_sockets() -> None:
    AIOKafkaConnection.send = _send


def _send(connection: Any, request: Any, expect_response: bool = True) -> Any:
    try:
        return stock_send(connection, request, expect_response)
    except RuntimeError as error:
        if isinstance(error, KafkaError) or not connection._writer.is_closing():
            raise
        connection.close(reason=CloseReason.CONNECTION_BROKEN)
        raise KafkaConnectionError(f"the connection has closed: {error}") from None
