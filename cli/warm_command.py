"""The command that compiles the kernels ahead of their first use."""

from contextlib import suppress
from importlib import import_module

import click

from needrate.common import kernels


@click.command()
def warm() -> None:
    """Compile the kernels for this machine now, so that no later command waits for that."""
    import_module("needrate.models")
    with suppress(ModuleNotFoundError):  # The extra `train` is not installed.
        import_module("needrate.trainer.training")
    kernels.warm()
