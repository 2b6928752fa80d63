"""A shop's own Kafka and Redis. Each wants a password, and acknowledges only what is on disk."""

from collections.abc import Sequence
from pathlib import Path

from .ports import LOOPBACK
from .programs import redis_server
from .servers import KafkaBroker
from .shop_folder import KAFKA_USER, ShopFolder

MOST_TOPIC_BYTES = 1 << 30

_MIB = 1 << 20


def redis_command(shop: ShopFolder) -> Sequence[str | Path]:
    """To be run in the shop's folder, as Kafka's is."""
    (folder := shop.path / "redis").mkdir(exist_ok=True)
    settings = {
        "bind": LOOPBACK,
        "port": shop.settings.ports["redis"],
        "requirepass": shop.settings.password,
        "dir": folder.name,
        "save": '""',
        "appendonly": "yes",
        "appendfsync": "always",
    }
    (file := folder / "redis.conf").write_text("".join(f"{k} {v}\n" for k, v in settings.items()))
    return [redis_server(), file]


def kafka_command(shop: ShopFolder) -> Sequence[str | Path]:
    ports, password = shop.settings.ports, shop.settings.password
    broker, controller = (f"{LOOPBACK}:{ports[name]}" for name in ("kafka", "controller"))
    login = (
        "org.apache.kafka.common.security.plain.PlainLoginModule required"
        f' username="{KAFKA_USER}" password="{password}" user_{KAFKA_USER}="{password}";'
    )
    properties = {
        "controller.quorum.voters": f"1@{controller}",
        "listeners": f"BROKER://{broker},CONTROLLER://{controller}",
        "listener.security.protocol.map": "BROKER:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
        "inter.broker.listener.name": "BROKER",
        "sasl.enabled.mechanisms": "PLAIN",
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
        "sasl.mechanism.controller.protocol": "PLAIN",
        "listener.name.broker.plain.sasl.jaas.config": login,
        "listener.name.controller.plain.sasl.jaas.config": login,
        "auto.create.topics.enable": "false",
        "log.flush.interval.messages": 1,
        "log.retention.bytes": MOST_TOPIC_BYTES,
        "log.retention.hours": 30 * 24,
        "log.retention.check.interval.ms": 30_000,
        "log.segment.bytes": 64 * _MIB,
        "offsets.topic.segment.bytes": 16 * _MIB,
        "metadata.log.segment.bytes": 16 * _MIB,
        # After a kill, the broker can't register again until its old session has run out.
        "broker.session.timeout.ms": 3000,
        "broker.heartbeat.interval.ms": 500,
    }
    return KafkaBroker(shop.path / "kafka", properties).command()
