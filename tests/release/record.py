"""Records a commit as the release: PYTHONPATH=tests .venv/bin/python -m release.record COMMIT"""

import os

import click

from needrate.sandbox.processes import scratch_folder
from needrate.sandbox.servers import sandbox
from release.checkout import git, unpack
from release.compatibility import RECORD, write_record
from release.interface import interface_of
from support.pipeline import Pipeline


@click.command()
@click.argument("commit")
def record(commit):
    commit = git("rev-parse", "--verify", f"{commit}^{{commit}}").decode().strip()
    for name in [name for name in os.environ if name.startswith("NEEDRATE_")]:
        del os.environ[name]
    with scratch_folder() as folder, sandbox() as servers, Pipeline(servers, folder) as pipeline:
        write_record(commit, interface_of(unpack(commit, folder), pipeline))
    click.echo(f"Wrote {RECORD}")


if __name__ == "__main__":
    record()
