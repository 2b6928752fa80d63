"""The `needrate` command. Each subcommand imports what it needs when it runs."""

import logging
import sys

import click

from needrate.models import NeedrateError

from . import local, modelling, rollouts, streaming, versions


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="needrate", prog_name="needrate")
def needrate() -> None:
    """Predict how each visitor would rate a product after using it, and say why.

    MODEL is a file, or NAME@VERSION or NAME@live in the registry. NEEDRATE_KAFKA (host:port) and
    NEEDRATE_REDIS (a URL) name the servers; `needrate sandbox` starts local ones.
    """


for module in (modelling, versions, streaming, rollouts, local):
    for command in module.COMMANDS:
        needrate.add_command(command)


def main() -> None:
    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    logging.getLogger("needrate").setLevel(logging.INFO)
    # Their failures reach us as exceptions, and are reported once, in our own words.
    for library in ("aiokafka", "bs4"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    try:
        needrate()
    except NeedrateError as error:
        logging.getLogger("needrate").error("needrate: %s", error)
        sys.exit(1)
