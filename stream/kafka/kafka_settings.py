"""Where Kafka is, how to log in, and which topics to use."""

import re
from functools import cached_property, partial
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    SecretStr,
    model_validator,
)

from needrate.common.security import Secured, web_address
from needrate.stream.schemas.client import SchemaRegistry

from .tokens import Tokens, from_aws, from_endpoint

Start = Literal["earliest", "latest"]
Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]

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


def _extensions(listed: str) -> str:
    if not re.fullmatch(r"([A-Za-z]+=[!-+\--~]+,?)*", listed):
        raise ValueError("write it as name=value, with commas between several")
    return listed


class Kafka(Secured, frozen=True):
    PREFIX = "NEEDRATE_KAFKA"

    servers: Annotated[str, AfterValidator(_servers)]
    mechanism: Annotated[Mechanism, BeforeValidator(str.upper)] = "PLAIN"
    tls: bool = False
    token_url: Annotated[str, AfterValidator(web_address)] | None = None
    client_id: str | None = None
    client_secret: SecretStr | None = None
    scope: str | None = None
    audience: str | None = None
    extensions: Annotated[str, AfterValidator(_extensions)] = ""
    aws_region: str | None = None
    schemas: SchemaRegistry | None = None

    @model_validator(mode="after")
    def _fits_the_mechanism(self) -> Self:
        oauth = self.token_url, self.client_id, self.client_secret
        if not all(oauth) if self.mechanism == "OAUTHBEARER" else any(oauth):
            raise ValueError(
                "for OAuth, set NEEDRATE_KAFKA_MECHANISM=OAUTHBEARER and all of"
                " NEEDRATE_KAFKA_TOKEN_URL, _CLIENT_ID and _CLIENT_SECRET"
            )
        if self.mechanism == "AWS_MSK_IAM" and not self.aws_region:
            raise ValueError("AWS_MSK_IAM needs NEEDRATE_KAFKA_AWS_REGION, such as eu-west-1")
        return self

    @cached_property
    def tokens(self) -> Tokens | None:
        if self.mechanism == "AWS_MSK_IAM":
            return Tokens(partial(from_aws, str(self.aws_region)))
        if not (self.token_url and self.client_id and self.client_secret):
            return None
        login = self.client_id, self.client_secret.get_secret_value()
        asked = {"scope": self.scope, "audience": self.audience}
        fetch = partial(from_endpoint, self.token_url, login, asked, self.ca_file)
        return Tokens(
            fetch, dict(pair.split("=", 1) for pair in self.extensions.split(",") if pair)
        )

    def security_options(self) -> dict[str, Any]:
        has_tls = self.tls or self.ca_file or self.cert_file or self.mechanism == "AWS_MSK_IAM"
        wire = "SSL" if has_tls else "PLAINTEXT"
        return {
            "security_protocol": f"SASL_{wire}" if self.password or self.tokens else wire,
            "ssl_context": self.tls_context if has_tls else None,
            "sasl_mechanism": "OAUTHBEARER" if self.tokens else self.mechanism,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password and self.password.get_secret_value(),
            "sasl_oauth_token_provider": self.tokens,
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
