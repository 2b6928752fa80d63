"""The folder in which `needrate up` keeps a shop: its settings, tables, servers' data and logs."""

import secrets
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Literal, Self

import msgspec
from pydantic import SecretStr

from needrate.common.errors import NeedrateError
from needrate.common.files import read_file, remove_drafts, try_lock, write_file
from needrate.stream.kafka.kafka_settings import Kafka

from .ports import LOOPBACK, free_port, is_free

KAFKA, REDIS = "NEEDRATE_KAFKA", "NEEDRATE_REDIS"
KAFKA_USER = "needrate"
USUAL_PORTS = {"api": 8080, "dashboard": 8050}
SERVER_PORTS = {KAFKA: ("kafka", "controller"), REDIS: ("redis",)}

_OWN_PASSWORD = "needrate-up-"
"""Starts each shop's password, so that variables from a shop's `env` can be told from a user's."""
_NOT_KEPT = "NEEDRATE_URL", "NEEDRATE_HTTP_PORT", "NEEDRATE_CACHE_DIR"


class Training(msgspec.Struct):
    """What `needrate train` is given."""

    tables: list[str]
    table_options: dict[str, str]
    """By option, such as --product-table, its file."""
    options: list[str]
    directory: str = ""
    """Where relative paths start, if not in the shop's folder."""

    def table_arguments(self) -> list[str]:
        """As `load` and `retrain` take them too."""
        decimal = [option for option in self.options if option.startswith("--decimal=")]
        return [*self.tables, *map("=".join, self.table_options.items()), *decimal]


class Settings(msgspec.Struct):
    format: Literal[1]
    name: str
    password: str
    """Of its own Kafka and Redis."""
    variables: dict[str, str]
    """The token, and whatever else the user has set."""
    ports: dict[str, int] = {}
    pending: Training | None = None
    """Asked for, and not yet published and loaded."""
    trained: Training | None = None
    """Both have the folder's own copies of the tables."""
    published: list[int] = []
    """The versions that were trained on such tables."""
    retrained: float = 0


class InUse(NeedrateError):
    pass


class ShopFolder:
    def __init__(self, path: Path, settings: Settings) -> None:
        self.path, self.settings = path.absolute(), settings
        self.logs, self.collected = self.path / "logs", self.path / "collected"

    @classmethod
    def open(cls, path: Path) -> Self:
        if not (file := path / "shop.json").exists():
            raise NeedrateError(f"{path} holds no shop; name the --data of `needrate up`")
        return cls(path, settings_in(read_file(file), str(file)))

    @classmethod
    def open_or_new(cls, path: Path, name: str) -> Self:
        if (path / "shop.json").exists():
            if (folder := cls.open(path)).settings.name != name:
                raise NeedrateError(
                    f'{path} holds the shop "{folder.settings.name}"; give that name, or another'
                    " --data"
                )
            return folder
        token = {"NEEDRATE_TOKEN": secrets.token_hex(16)}
        return cls(path, Settings(1, name, new_password(), token))

    def has_own(self, server: str) -> bool:
        return server not in self.settings.variables

    @contextmanager
    def on_trial(self) -> Iterator[None]:
        """A shop that has run keeps its ports and variables, if it can't start with new ones."""
        before = deepcopy(self.settings)
        try:
            yield
        except NeedrateError:
            if before.trained:
                self.settings.ports, self.settings.variables = before.ports, before.variables
                self.save()
            raise

    def take_variables(self, environment: Mapping[str, str]) -> None:
        """They last until they are set again. An empty one is dropped."""
        given = {
            name: value.strip()
            for name, value in environment.items()
            if name.startswith("NEEDRATE_") and name not in _NOT_KEPT
        }
        has_data = self.settings.trained and (self.path / "shop.json").exists()
        for server, own in self._own_variables().items():
            if any(self.settings.password in given.get(name, "") for name in own):
                given = dict(given.items() - own.items())  # These came from its own `env`.
            elif any(_OWN_PASSWORD in given.get(name, "") for name in own):
                raise NeedrateError(
                    "this terminal has read another shop's `env`, whose servers and token this"
                    " shop must not share; use a new terminal"
                )
            if given.get(server) and self.has_own(server) and has_data:
                raise NeedrateError(
                    f"{self.path} has servers of its own, and {server} names another; unset that,"
                    " or move the shop with `needrate backup` and `needrate restore`"
                )
        token = self.settings.variables["NEEDRATE_TOKEN"]
        variables = {name: text for name, text in (self.settings.variables | given).items() if text}
        self.settings.variables = {"NEEDRATE_TOKEN": token} | variables

    def take_ports(self, asked: Mapping[str, int | None]) -> None:
        """Asking for 0 gets any free port. Where none is asked for, the shop keeps its own."""
        ports = self.settings.ports
        ports |= {name: port or free_port() for name, port in asked.items() if port is not None}
        for name, usual in USUAL_PORTS.items():
            if name not in ports:
                is_open = usual not in ports.values() and is_free(usual)
                ports[name] = usual if is_open else free_port()
        for server in filter(self.has_own, SERVER_PORTS):
            ports |= {name: free_port() for name in SERVER_PORTS[server] if name not in ports}

    def address(self, name: str) -> str:
        """Where this machine reaches the API or the dashboard."""
        host = self.settings.variables.get("NEEDRATE_HTTP_HOST", LOOPBACK)
        host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
        return f"{f'[{host}]' if ':' in host else host}:{self.settings.ports[name]}"

    def variables(self) -> dict[str, str]:
        """All that a command needs in order to work on this shop."""
        variables = self.settings.variables | {"NEEDRATE_URL": f"http://{self.address('api')}"}
        for server, own in self._own_variables().items():
            variables |= own if self.has_own(server) else {}
        return dict(sorted(variables.items()))

    def own_kafka(self) -> Kafka:
        servers, password = f"{LOOPBACK}:{self.settings.ports['kafka']}", self.settings.password
        return Kafka(servers=servers, username=KAFKA_USER, password=SecretStr(password))

    def save(self) -> None:
        variables = self.variables()
        exports = "".join(
            f"export {name}={shlex.quote(text)}\n" for name, text in variables.items()
        )
        header = f"Authorization: Bearer {variables['NEEDRATE_TOKEN']}\n"
        write_file(self.path / "shop.json", msgspec.json.format(msgspec.json.encode(self.settings)))
        write_file(self.path / "env", exports.encode())
        write_file(self.path / "header", header.encode())

    def _own_variables(self) -> dict[str, dict[str, str]]:
        password, ports = self.settings.password, self.settings.ports
        login = {f"{KAFKA}_USERNAME": KAFKA_USER, f"{KAFKA}_PASSWORD": password}
        return {
            KAFKA: {KAFKA: f"{LOOPBACK}:{ports.get('kafka')}", **login},
            REDIS: {REDIS: f"redis://:{password}@{LOOPBACK}:{ports.get('redis')}/0"},
        }


def new_password() -> str:
    return _OWN_PASSWORD + secrets.token_hex(16)


def settings_in(content: bytes, source: str) -> Settings:
    try:
        return msgspec.json.decode(content, type=Settings)
    except msgspec.DecodeError as error:
        raise NeedrateError(f"{source} is damaged or too new ({error})") from None


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The lock ends with its process, however that ends. A new folder is closed to other users."""
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        names = {entry.name for entry in path.iterdir()} - {"lost+found"}
        if names and names.isdisjoint(["shop.json", "shop.lock"]):
            raise NeedrateError(f"{path} has other files in it; name a new or an empty folder")
        path.chmod(0o700)
        lock = (path / "shop.lock").open("w")
    except OSError as error:
        raise NeedrateError(f"can't use the folder {path}: {error.strerror}") from None
    with lock:
        if not try_lock(lock):
            raise InUse(f"another needrate is running the shop in {path}; stop that first")
        remove_drafts(path)
        yield
