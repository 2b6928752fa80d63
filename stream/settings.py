"""Where Kafka is, which topics to use, and how a worker behaves."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, model_validator

from needrate.models.answers import DEFAULT_REASONS

Start = Literal["earliest", "latest"]

INPUT_TOPIC = "customer-profiles"
OUTPUT_TOPIC = "rating-predictions"

_SERVER = re.compile(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\]):([0-9]{1,5})")
_TOPIC = re.compile(r"(?!\.{1,2}$)[A-Za-z0-9._-]{1,249}")


def _servers(listed: str) -> str:
    servers = [server.strip() for server in listed.split(",")]
    for server in servers:
        if not (match := _SERVER.fullmatch(server)) or int(match[1]) > 65535:
            raise ValueError("write it as host:port, with commas between several")
    return ",".join(servers)


def _topic(name: str) -> str:
    if not _TOPIC.fullmatch(name):
        raise ValueError(f'"{name}" is no topic name; use letters, digits, ".", "-" and "_"')
    return name


TopicName = Annotated[str, AfterValidator(_topic)]


class Kafka(BaseModel, frozen=True):
    servers: Annotated[str, AfterValidator(_servers)]

    def client_options(self) -> dict[str, Any]:
        """What every aiokafka client needs in order to connect."""
        return {"bootstrap_servers": self.servers, "client_id": "needrate"}


class Topics(BaseModel, frozen=True):
    input_topic: TopicName = INPUT_TOPIC
    output_topic: TopicName = OUTPUT_TOPIC
    dead_letter_topic: TopicName | None = None

    @property
    def dead_letters(self) -> str:
        return self.dead_letter_topic or f"{self.input_topic}.dead-letter"

    @model_validator(mode="after")
    def _no_loops(self) -> Self:
        if len({self.input_topic, self.output_topic, self.dead_letters}) < 3:
            raise ValueError("the input, output and dead-letter topics must be three topics")
        return self


class WorkerSettings(BaseModel, frozen=True):
    kafka: Kafka
    topics: Topics = Topics()
    group: str
    start: Start = "earliest"
    reasons: int | None = DEFAULT_REASONS
