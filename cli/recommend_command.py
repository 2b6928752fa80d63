"""The command that writes stored customers' lists, as for an email."""

import asyncio
import os
import re
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from datetime import timedelta
from itertools import islice
from pathlib import Path

import click

from needrate.common.errors import NeedrateError
from needrate.common.files import owner_only, whole_file
from needrate.events.ids import customer_text
from needrate.events.types import MAX_TOP
from needrate.recommend.query import DEFAULT_TOP, Options
from needrate.store.customer_keys import digest_of
from needrate.store.forked_map import forked_map
from needrate.store.mailing import COLUMNS, Chunk, Mailing
from needrate.store.roster import Share, Unmailed, stored_digests
from needrate.stream.health.eviction import refuse_eviction
from needrate.stream.ingest.ledger import Entries, Ledger
from needrate.stream.kafka.kafka_settings import Kafka
from needrate.tables.row_writer import RowWriter

from .arguments import FILE, check_output, open_registry, setting
from .model_text import print_lines
from .variables import kafka_settings

_CUSTOMERS_A_CHUNK = 250
_PROGRESS_SECONDS = 5

_CAUSES = {
    Unmailed.UNKNOWN: "not stored, or seen on one visit only",
    Unmailed.FORGOTTEN: "forgotten",
    Unmailed.COOKIE: "a cookie that a customer has logged in with",
    Unmailed.NAMELESS: "stored by an earlier release, without the id; `needrate load` them again",
    Unmailed.DAMAGED: "the stored record is damaged; `needrate load` them again",
    Unmailed.EMPTY_LIST: "no product is left for them",
}


def _share(context: click.Context, option: click.Parameter, given: str | None) -> Share | None:
    if given is None:
        return None
    match = re.fullmatch("([0-9]{1,6})/([0-9]{1,6})", given)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter(f'write it as 2/8, for the second of eight, not "{given}"')
    return Share(int(match[1]), int(match[2]))


@click.command()
@click.argument("name")
@click.argument("customers", metavar="[CUSTOMER]...", nargs=-1)
@click.option("--all", "everyone", is_flag=True, help="Every stored customer. It needs -o.")
@click.option(
    "-o", "--output", type=FILE, help="A .csv, .jsonl or .parquet file. [default: print CSV]"
)
@click.option(
    "--top",
    type=click.IntRange(1, MAX_TOP),
    help=f"The most products in a list. [default: the placement's, or {DEFAULT_TOP}]",
)
@click.option("--placement", metavar="NAME", help="One that `needrate rules set` has stored.")
@setting("--repeats", is_flag=True, help="Rank products that the customer has rated or bought too.")
@click.option(
    "--part",
    "share",
    metavar="K/N",
    callback=_share,
    help="With --all, only this part of the customers, such as 2/8 on the second of 8 machines.",
)
@click.option(
    "--processes", type=click.IntRange(1, 1024), help="With --all. [default: one for each core]"
)
def recommend(
    name: str,
    customers: tuple[str, ...],
    everyone: bool,
    output: Path | None,
    repeats: bool,
    share: Share | None,
    processes: int | None,
    **request: object,
) -> None:
    """Write stored customers' lists, as for an email. It counts as no visit.

    The columns are customer, rank, product, title and why.
    """
    if everyone == bool(customers):
        raise click.UsageError("give either some customers' ids, or --all")
    if everyone and not output:
        raise click.UsageError("--all needs a file, such as -o lists.csv")
    if customers and (share or processes):
        raise click.UsageError("--part and --processes go only with --all")
    if output:
        check_output(output)
    writer = RowWriter(output.suffix.lower() if output else ".csv", COLUMNS)
    refuse_eviction(registry := open_registry(name), has_store=True)
    ledger = _ledger(name)
    options = Options(repeats=repeats)
    mailing = Mailing(registry, writer, request, options, ledger.had, ledger.tombstones)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with owner_only(), whole_file(output) if output else nullcontext(sys.stdout.buffer) as file:
        if customers:
            writer.write(file, [_named(mailing, customers)])
            return
        with stored_digests(registry, share or Share()) as (total, digests):
            tasks = iter(lambda: list(islice(digests, _CUSTOMERS_A_CHUNK)), [])
            chunks = forked_map(mailing.lists, tasks, processes or len(os.sched_getaffinity(0)))
            with closing(chunks):
                writer.write(file, (progress := _Progress(total)).contents(chunks))
    print_lines(progress.summary(output), err=True)


def _ledger(name: str) -> Entries:
    """Only it can tell that Redis is an older copy."""
    if not os.environ.get(Kafka.PREFIX, "").strip():
        return Entries()
    return asyncio.run(Ledger(kafka_settings(), name).read_if_any())


def _named(mailing: Mailing, customers: Sequence[str]) -> bytes:
    ids = (customer_text(given) or given for given in customers)
    by_digest = {digest_of(customer): customer for customer in ids}
    chunk = mailing.lists(list(by_digest), by_digest)
    if chunk.unmailed:
        causes = (f'"{by_digest[at]:.200}" ({_CAUSES[why]})' for at, why in chunk.unmailed.items())
        raise NeedrateError(f"there is no list for {', '.join(causes)}; leave those ids out")
    return chunk.content


class _Progress:
    def __init__(self, total: int) -> None:
        self._total, self._mailed, self._unmailed = total, 0, Counter[Unmailed]()
        self._baselines = 0

    def contents(self, chunks: Iterable[Chunk]) -> Iterator[bytes]:
        click.echo(f"Found {self._total:,} stored customers", err=True)
        began = shown = time.monotonic()
        for chunk in chunks:
            self._mailed += chunk.mailed
            self._baselines += chunk.baselines
            self._unmailed.update(chunk.unmailed.values())
            if (now := time.monotonic()) >= shown + _PROGRESS_SECONDS:
                shown, done = now, self._mailed + self._unmailed.total()
                left = timedelta(seconds=round((now - began) * (self._total / done - 1)))
                click.echo(f"  {done:,} of {self._total:,} customers, {left} to go", err=True)
            yield chunk.content

    def summary(self, output: Path | None) -> Iterator[str]:
        yield f"Wrote the lists of {self._mailed:,} customers to {output}"
        if self._baselines:
            yield f"{self._baselines:,} of them are a test's control or a holdout, and get its list"
        for cause, count in self._unmailed.most_common():
            yield f"Left out {count:,}: {_CAUSES[cause]}"
