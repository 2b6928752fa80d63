"""The `needrate` command. Each subcommand imports what it needs when it runs."""

import logging
import os
import sys
from importlib import import_module

import click

from needrate.common.errors import NeedrateError, install_hint

_COMMANDS = {
    "shop_commands": "up backup restore",
    "train_command": "train",
    "model_commands": "show predict export schema",
    "evaluate_command": "evaluate",
    "version_commands": "publish versions activate rollback prune",
    "rules_commands": "rules",
    "stream_commands": "serve replay send tail",
    "rollout_commands": "rollout earnings monitor collect dashboard",
    "retrain_command": "retrain",
    "store_commands": "load customer",
    "recommend_command": "recommend",
    "sandbox_commands": "sandbox demo sample",
    "warm_command": "warm",
}
_MODULES = {name: module for module, names in _COMMANDS.items() for name in names.split()}
_SERVICES = {"serve", "monitor", "dashboard"}


class _LazyGroup(click.Group):
    """So a worker loads nothing of the trainer."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = getattr(
            import_module(f".{_MODULES[cmd_name]}", __name__), cmd_name
        )
        return command


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="needrate", prog_name="needrate")
def needrate() -> None:
    """Learn from a shop's orders, views and ratings what to recommend, and say why.

    `needrate up` runs a whole shop. For the other commands, NEEDRATE_KAFKA (host:port) and
    NEEDRATE_REDIS (a URL) name the servers, and MODEL is a file, NAME@VERSION or NAME@live.
    """


def main() -> None:
    try:
        _run()
    except SystemExit as end:
        if _SERVICES.isdisjoint(sys.argv[1:2]):
            raise
        # Python's own exit aborts if a background thread is in compiled code, loading a model.
        sys.stdout.flush()
        os._exit(int(end.code or 0))


def _run() -> None:
    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    logging.getLogger("needrate").setLevel(logging.INFO)
    # Its failures reach us as exceptions, and are reported once, in our own words.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    try:
        needrate()
    except NeedrateError as error:
        is_down = "NEEDRATE_URL" in os.environ and str(error).startswith("can't reach")
        _fail(f"{error}" + ". Is the shop running? `needrate up` starts it" * is_down)
    except ModuleNotFoundError as error:
        if not (hint := install_hint(error)):
            raise
        _fail(hint)


def _fail(message: str) -> None:
    logging.getLogger("needrate").error("needrate: %s", message)
    sys.exit(1)
