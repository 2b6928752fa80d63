"""Commands that run a whole shop on this machine, back it up and restore it."""

import os
import shlex
import signal
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.request import getproxies

import click
from click.core import ParameterSource

from needrate.common.errors import NeedrateError
from needrate.common.files import owner_only
from needrate.registry.documents import Keys
from needrate.sandbox.ports import is_free
from needrate.sandbox.shop_folder import (
    USUAL_PORTS,
    InUse,
    ShopFolder,
    Training,
    locked,
    new_password,
)
from needrate.stream.kafka.kafka_settings import Topics
from needrate.trainer.settings import Settings

from .arguments import FILE, check_output, open_registry, setting, topic_settings
from .model_text import print_lines
from .role_advice import advising_on_roles
from .train_command import training_options
from .variables import kafka_settings

if TYPE_CHECKING:
    from needrate.sandbox.shop import Shop

_PORT = click.IntRange(0, 65535)
_TYPED = ParameterSource.COMMANDLINE
_TABLE_OPTIONS = "product_table", "customer_table"

_data_option = click.option(
    "--data", metavar="DIR", required=True, type=FILE, help="The folder that holds the shop."
)


@click.command()
@click.argument("name")
@click.argument("tables", metavar="[TABLE]...", nargs=-1, type=FILE)
@_data_option
@setting("--http-port", type=_PORT, help="The API's port. [default: as before, or 8080 if free]")
@click.option("--dashboard-port", type=_PORT, help="[default: as before, or 8050 if free]")
@setting("--http-host", help="The address that both listen on. [default: as before, or 127.0.0.1]")
@setting("--currency", help="Shown with amounts of money, such as $ or kr.")
@click.option("--force", is_flag=True, help="Use new tables even if they fail the checks.")
@training_options
def up(
    name: str,
    tables: tuple[Path, ...],
    data: Path,
    http_port: int | None,
    dashboard_port: int | None,
    http_host: str | None,
    currency: str | None,
    force: bool,
    **chosen: Any,
) -> None:
    """Run a whole shop: Kafka, Redis, the API, the dashboard and a nightly retraining.

    Give TABLEs and the options of `train` the first time, or to replace the tables. If
    NEEDRATE_KAFKA and NEEDRATE_REDIS are set, it uses those servers.
    """
    Keys(name)  # Refuses a bad name before any work.
    training = _training(tables, chosen)
    if not training and not (data / "shop.json").exists():
        raise click.UsageError(f"{data} holds no shop yet, so give a TABLE of orders or ratings")
    given = {"NEEDRATE_HTTP_HOST": http_host, "NEEDRATE_CURRENCY": currency}
    for stop in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        if stop != signal.SIGHUP or signal.getsignal(stop) != signal.SIG_IGN:  # As under nohup.
            signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), owner_only(), locked(data), ExitStack() as stack:
        folder = ShopFolder.open_or_new(data, name)
        with folder.on_trial():
            folder.take_variables(os.environ | {n: v for n, v in given.items() if v is not None})
            folder.take_ports({"api": http_port, "dashboard": dashboard_port})
            shop = _shop(folder)
            supervisor = stack.enter_context(shop.started(training, force))
        print_lines(_addresses(folder, data))
        shop.keep_running(supervisor)
    click.echo(
        f"Stopped. This starts it again: needrate up {name} --data {_quoted(data)}", err=True
    )


def _training(tables: tuple[Path, ...], chosen: dict[str, Any]) -> Training | None:
    context, words = click.get_current_context(), list[str]()
    for option in context.command.params:
        is_typed = context.get_parameter_source(name := str(option.name)) == _TYPED
        if is_typed and name in chosen and name not in _TABLE_OPTIONS:
            words += _words(option.opts[0], chosen[name])
    others = {
        f"--{name.replace('_', '-')}": str(path)
        for name in _TABLE_OPTIONS
        if (path := chosen.pop(name))
    }
    if not tables:
        if words or others:
            raise click.UsageError("the options of `train` need a TABLE of orders or ratings too")
        return None
    with advising_on_roles(tables, chosen, chosen.pop("decimal")):
        Settings.checked(**chosen)
    # So that none is taken for an option.
    paths = [f"./{path}" if str(path).startswith("-") else str(path) for path in tables]
    return Training(paths, others, words, str(Path.cwd()))


def _words(flag: str, value: Any) -> list[str]:
    """An option as it was typed."""
    if flag == "--scale":
        value = ",".join(value)
    if isinstance(value, dict):
        value = tuple(map("=".join, value.items()))
    values = value if isinstance(value, tuple) else [value]
    return [flag if each is True else f"{flag}={each}" for each in values]


def _shop(folder: ShopFolder) -> "Shop":
    from needrate.sandbox.shop import Shop

    for name in [name for name in os.environ if name.startswith("NEEDRATE_")]:
        del os.environ[name]
    os.environ |= folder.variables()
    named = {name: os.environ.get(f"NEEDRATE_{name.upper()}") for name in Topics.model_fields}
    topics = topic_settings({name: topic for name, topic in named.items() if topic})
    registry = open_registry(folder.settings.name)
    return Shop(
        folder, kafka_settings(), registry, topics, lambda line: print_lines([line], err=True)
    )


def _addresses(folder: ShopFolder, data: Path) -> Iterator[str]:
    event = """'{"customer_id": "new-visitor", "top": 3, "slim": true}'"""
    direct = " --noproxy '*'" * bool(getproxies())
    header = _quoted(f"@{folder.path / 'header'}")
    route = f"http://{folder.address('api')}/predict"
    yield ""
    yield f'The shop "{folder.settings.name}" is up. Ctrl-C stops it. Ask it for a list:'
    yield ""
    yield f"curl -sS {route}{direct} --header {header} --data {event}"
    yield ""
    yield f"The dashboard is at http://{folder.address('dashboard')}/"
    yield f"Its password is the NEEDRATE_TOKEN in {data / 'env'}, with any user name."
    yield f"For other commands, first run: . {_quoted(folder.path / 'env')}"


def _quoted(path: object) -> str:
    return shlex.quote(str(path))


@click.command()
@click.argument("file", type=FILE)
@_data_option
def backup(file: Path, data: Path) -> None:
    """Write a shop to one FILE, whether `needrate up` is running it or not."""
    from needrate.sandbox.backup import back_up, is_backup

    check_output(file)
    if file.is_file() and file.stat().st_size and not is_backup(file):
        raise NeedrateError(f"{file} exists, and is no backup; name another file")
    if not (folder := ShopFolder.open(data)).settings.trained:
        raise NeedrateError(f"{data} has no model yet, so there is nothing to back up")
    with owner_only(), ExitStack() as stack:
        try:
            stack.enter_context(locked(data))
        except InUse:
            back_up(_shop(folder), file, is_running=True)
        else:
            back_up(_shop(folder), file, is_running=False)
    click.echo(f"Wrote {file}. It holds your customers' data and the token.", err=True)


@click.command()
@click.argument("file", type=FILE)
@_data_option
def restore(file: Path, data: Path) -> None:
    """Unpack a backup into a new folder.

    If NEEDRATE_KAFKA and NEEDRATE_REDIS are set, the shop moves to those servers.
    """
    from needrate.sandbox.backup import opened_backup, restore

    with opened_backup(file) as (zipped, settings), owner_only(), locked(data):
        if (data / "shop.json").exists():
            raise NeedrateError(f"{data} holds a shop already; name a new folder")
        folder = ShopFolder(data, settings)
        folder.take_variables(os.environ)
        # The site finds it where it found the original. The original must never find its servers.
        public = {name: settings.ports[name] for name in USUAL_PORTS}
        settings.ports = {name: port for name, port in public.items() if is_free(port)}
        settings.password = new_password()
        folder.take_ports({})
        restore(_shop(folder), zipped)
    click.echo(
        f"Restored. This starts it: needrate up {settings.name} --data {_quoted(data)}", err=True
    )
