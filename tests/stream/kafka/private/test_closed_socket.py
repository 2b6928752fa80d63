import asyncio

import pytest
import uvloop
from aiokafka.conn import AIOKafkaConnection, collect_hosts, create_conn
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.metadata import MetadataRequest

from needrate.stream.kafka.private.aiokafka_fixes import stock_send


def test_a_write_just_after_a_socket_closed_is_a_connection_error(servers):
    async def error_of(send):
        ((host, port, _),) = collect_hosts(servers.kafka)
        connection = await create_conn(host, port)
        connection._writer.transport.abort()
        await asyncio.sleep(0)
        with pytest.raises(RuntimeError, match="the handler is closed") as raised:
            send(connection, MetadataRequest([]))
        connection.close()
        return raised.type

    assert uvloop.run(error_of(stock_send)) is RuntimeError
    assert uvloop.run(error_of(AIOKafkaConnection.send)) is KafkaConnectionError
