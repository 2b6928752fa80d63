"""Where Kafka is, how to log in, and which topics to use."""

import re
import ssl
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    FilePath,
    SecretStr,
    model_validator,
)

Start = Literal["earliest", "latest"]
Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]

INPUT_TOPIC = "customer-profiles"
OUTPUT_TOPIC = "rating-predictions"
FEEDBACK_TOPIC = "rating-feedback"
CUSTOMER_TOPIC = "customer-updates"
PRODUCT_TOPIC = "product-updates"

METADATA_SECONDS = 5
"""How soon clients notice new partitions."""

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
    """Each field but `servers` comes from a variable such as NEEDRATE_KAFKA_CA_FILE."""

    servers: Annotated[str, AfterValidator(_servers)]
    username: str | None = None
    password: SecretStr | None = None
    mechanism: Annotated[Mechanism, BeforeValidator(str.upper)] = "PLAIN"
    tls: bool = False
    ca_file: FilePath | None = None
    cert_file: FilePath | None = None
    key_file: FilePath | None = None
    key_password: SecretStr | None = None

    @model_validator(mode="after")
    def _parts_are_paired(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("set both NEEDRATE_KAFKA_USERNAME and NEEDRATE_KAFKA_PASSWORD")
        if self.key_file and not self.cert_file:
            raise ValueError("NEEDRATE_KAFKA_KEY_FILE needs NEEDRATE_KAFKA_CERT_FILE")
        _ = self._tls_context
        return self

    @cached_property
    def _tls_context(self) -> ssl.SSLContext | None:
        if not (self.tls or self.ca_file or self.cert_file):
            return None
        suspects = "NEEDRATE_KAFKA_CA_FILE"
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                suspects = "NEEDRATE_KAFKA_CERT_FILE, _KEY_FILE and _KEY_PASSWORD"
                # With no password given, OpenSSL would prompt for one.
                password = self.key_password.get_secret_value() if self.key_password else ""
                context.load_cert_chain(self.cert_file, self.key_file, password)
        except OSError as error:
            raise ValueError(f"can't load the PEM files ({error}); check {suspects}") from None
        return context

    def security_options(self) -> dict[str, Any]:
        wire = "SSL" if self._tls_context else "PLAINTEXT"
        return {
            "security_protocol": f"SASL_{wire}" if self.password else wire,
            "ssl_context": self._tls_context,
            "sasl_mechanism": self.mechanism,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password and self.password.get_secret_value(),
        }

    def client_options(self) -> dict[str, Any]:
        """What every aiokafka client needs in order to connect."""
        where = {"bootstrap_servers": self.servers, "client_id": "needrate"}
        return where | self.security_options()


class UpdateTopics(BaseModel, frozen=True):
    customer_topic: TopicName = CUSTOMER_TOPIC
    product_topic: TopicName = PRODUCT_TOPIC


class Topics(BaseModel, frozen=True):
    input_topic: TopicName = INPUT_TOPIC
    output_topic: TopicName = OUTPUT_TOPIC
    dead_letter_topic: TopicName | None = None
    feedback_topic: TopicName = FEEDBACK_TOPIC

    @property
    def dead_letters(self) -> str:
        return self.dead_letter_topic or f"{self.input_topic}.dead-letter"

    @property
    def shadow(self) -> str:
        return f"{self.output_topic}.shadow"

    @property
    def http_profiles(self) -> str:
        return f"{self.input_topic}.http"

    @property
    def enriched(self) -> str:
        return f"{self.input_topic}.enriched"

    @property
    def input_has_ratings(self) -> bool:
        return self.feedback_topic == self.input_topic

    @model_validator(mode="after")
    def _no_loops(self) -> Self:
        names = [self.input_topic, self.output_topic, self.dead_letters]
        names += [self.shadow, self.http_profiles]
        names += {self.feedback_topic} - {self.input_topic}  # One topic may carry both kinds.
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f'"{twice[0]}" would be two topics at once; give each its own name')
        return self
