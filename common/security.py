"""A login and TLS, for Kafka or the Schema Registry."""

import ssl
from functools import cached_property
from typing import ClassVar, Self

from pydantic import BaseModel, FilePath, SecretStr, model_validator


class Secured(BaseModel, frozen=True):
    """Each field comes from a variable: PREFIX, and then its name in capitals."""

    PREFIX: ClassVar[str]

    username: str | None = None
    password: SecretStr | None = None
    ca_file: FilePath | None = None
    cert_file: FilePath | None = None
    key_file: FilePath | None = None
    key_password: SecretStr | None = None

    @classmethod
    def variables(cls) -> dict[str, str]:
        return {field: f"{cls.PREFIX}_{field.upper()}" for field in cls.model_fields}

    @model_validator(mode="after")
    def _parts_are_paired(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError(f"set both {self.PREFIX}_USERNAME and {self.PREFIX}_PASSWORD")
        if self.key_file and not self.cert_file:
            raise ValueError(f"{self.PREFIX}_KEY_FILE needs {self.PREFIX}_CERT_FILE")
        if self.ca_file or self.cert_file:
            _ = self.tls_context
        return self

    @cached_property
    def tls_context(self) -> ssl.SSLContext:
        suspects = f"{self.PREFIX}_CA_FILE"
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                suspects = f"{self.PREFIX}_CERT_FILE, _KEY_FILE and _KEY_PASSWORD"
                # With no password given, OpenSSL would prompt for one.
                password = self.key_password.get_secret_value() if self.key_password else ""
                context.load_cert_chain(self.cert_file, self.key_file, password)
        except OSError as error:
            raise ValueError(f"can't load the PEM files ({error}); check {suspects}") from None
        return context


def web_address(url: str) -> str:
    """Messages show it, so it must hold no secret."""
    if not url.startswith(("http://", "https://")) or "@" in url or url.count("/") < 2:
        raise ValueError("write it as https://host:port/path, and give any login by its variables")
    if "," in url:
        raise ValueError("give one address, such as that of a load balancer")
    return url
