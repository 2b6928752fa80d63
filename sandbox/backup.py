"""A shop in one ZIP file: its settings, its tables, what `retrain` collected, and its Redis keys.

It has no Kafka records. Instead it waits until all that Kafka had taken has reached Redis and the
folder. So it can be restored onto any Kafka, and nothing is then read twice.
"""

import asyncio
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile
from zlib import error as BadStream

import msgspec
from aiokafka import TopicPartition

from needrate.common.errors import NeedrateError
from needrate.common.files import whole_file
from needrate.loop import folder as collected
from needrate.registry.key_copies import Part, read_keys, write_keys
from needrate.store.completeness import Completeness
from needrate.store.progress import Progress
from needrate.stream.health.eviction import refuse_eviction
from needrate.stream.kafka.connection import opened
from needrate.stream.kafka.consumer import Consumer
from needrate.stream.kafka.fetched import offset_field
from needrate.stream.kafka.groups import committed_offsets
from needrate.stream.kafka.topics import describe
from needrate.stream.monitor.monitor_settings import usual_group

from .shop import Shop
from .shop_folder import KAFKA, REDIS, Settings, settings_in
from .shop_tables import TABLES, folders_in_use
from .supervision import Supervisor

_SETTINGS, _KEYS = "shop.json", "redis"
_SIZE_BYTES = 4
_ONLY_COLLECT = f"--min-ratings={10**12}"


def back_up(shop: Shop, file: Path, is_running: bool) -> None:
    folder, registry = shop.folder, shop.registry
    with ExitStack() as stack:
        supervisor = Supervisor(folder.logs, shop.say)
        if not is_running:
            supervisor = stack.enter_context(shop.servers())
        shop.wait_for_servers(supervisor)
        if not is_running:
            shop.start(supervisor, "monitor")
        _wait_for_monitor(shop, supervisor)
        _collect(shop)
        stack.enter_context(_holding_collected(shop))
        before = registry.deployment(), registry.versions()
        with (
            whole_file(file) as output,
            ZipFile(output, "w", ZIP_DEFLATED, compresslevel=1) as zipped,
        ):
            zipped.writestr(_SETTINGS, msgspec.json.encode(_portable(folder.settings)))
            for top in sorted([*folders_in_use(folder), folder.collected]):
                for path in sorted(filter(Path.is_file, top.rglob("*"))):
                    zipped.write(path, path.relative_to(folder.path))
            with zipped.open(_KEYS, "w", force_zip64=True) as keys:
                for content in map(msgspec.msgpack.encode, read_keys(registry)):
                    keys.write(len(content).to_bytes(_SIZE_BYTES) + content)
            if before != (registry.deployment(), registry.versions()):
                raise NeedrateError(
                    "a version or a rollout changed during the backup; run it again"
                )


def _portable(settings: Settings) -> Settings:
    """A restored shop must not write to the servers of the one that it is a copy of."""
    variables = {n: v for n, v in settings.variables.items() if not n.startswith((KAFKA, REDIS))}
    return msgspec.structs.replace(settings, variables=variables, pending=None)


def _wait_for_monitor(shop: Shop, supervisor: Supervisor) -> None:
    """Until it has stored and counted all that Kafka has now."""
    registry, topics = shop.registry, shop.topics
    group = shop.folder.settings.variables.get("NEEDRATE_MONITOR_GROUP", usual_group(registry.name))
    stored = set(Completeness(registry).read().topics.values())
    counted = {topics.output_topic, topics.feedback_topic}
    ends = asyncio.run(_ends(shop, stored | counted))

    def check() -> None:
        progress = Progress(registry).read()
        committed = asyncio.run(committed_offsets(shop.kafka, group))
        for (source, field), end in ends.items():
            reached = [progress.get(field, 0)] * (source.topic in stored)
            if source.topic in counted:
                # With --exactly-once, the output's last offset is a transaction's mark.
                marks = source.topic == topics.output_topic
                reached.append(committed[source].offset + marks if source in committed else 0)
            if min(reached) < end:
                raise NeedrateError(f'it has yet to read the end of "{source.topic}"')

    shop.wait(supervisor, "the monitor", check)


async def _ends(shop: Shop, topics: set[str]) -> dict[tuple[TopicPartition, str], int]:
    """Of the partitions that have records, each with its field in the store's progress."""
    found = await describe(shop.kafka, topics)
    sources = [TopicPartition(name, n) for name in found for n in range(found[name].partitions)]
    if not sources:
        return {}
    async with opened(Consumer(shop.kafka), shop.kafka) as consumer:
        starts, ends = (
            await consumer.beginning_offsets(sources),
            await consumer.end_offsets(sources),
        )
    return {
        (source, offset_field(source, found[source.topic].id)): end
        for source, end in ends.items()
        if end > starts[source]
    }


def _collect(shop: Shop) -> None:
    with _holding_collected(shop):  # The nightly run may have it.
        command = shop.table_command("retrain", f"--data={shop.folder.collected}", _ONLY_COLLECT)
    done = subprocess.run(
        command, cwd=shop.folder.path, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise NeedrateError(f"can't collect the latest events for the backup:\n{done.stderr}")


@contextmanager
def _holding_collected(shop: Shop) -> Iterator[None]:
    with ExitStack() as stack:
        while True:
            try:
                stack.enter_context(collected.locked(shop.folder.collected, shop.registry.name))
                break
            except collected.InUse:
                time.sleep(1)
        yield


def is_backup(file: Path) -> bool:
    try:
        with ZipFile(file) as zipped:
            return {_SETTINGS, _KEYS} <= set(zipped.namelist())
    except (OSError, BadZipFile):
        return False


@contextmanager
def opened_backup(file: Path) -> Iterator[tuple[ZipFile, Settings]]:
    with ExitStack() as stack:
        try:
            zipped = stack.enter_context(ZipFile(file))
            if damaged := zipped.testzip():
                raise BadZipFile(f"{damaged} is damaged")
            content = zipped.read(_SETTINGS)
        except (OSError, BadZipFile, BadStream, EOFError, KeyError) as error:
            raise NeedrateError(f"{file} is no whole backup ({error}); name another") from None
        yield zipped, settings_in(content, str(file))


def restore(shop: Shop, zipped: ZipFile) -> None:
    """The folder is saved last, so one that was interrupted can be restored into again."""
    folder, registry = shop.folder, shop.registry
    with shop.servers(with_kafka=False) as supervisor:
        shop.wait(supervisor, "Redis", registry.names, folder.has_own(REDIS))
        refuse_eviction(registry, has_store=True)
        if not folder.has_own(REDIS) and registry.versions():
            raise NeedrateError(
                f'the Redis at {registry.address} has a shop "{registry.name}" already; name'
                f" another Redis, or unset {REDIS} to give this shop its own"
            )
        tops = f"{TABLES}/", f"{folder.collected.name}/"
        zipped.extractall(
            folder.path, [name for name in zipped.namelist() if name.startswith(tops)]
        )
        with zipped.open(_KEYS) as keys:
            write_keys(registry, _parts(keys))
    folder.save()


def _parts(keys: IO[bytes]) -> Iterator[Part]:
    while size := int.from_bytes(keys.read(_SIZE_BYTES)):
        yield msgspec.msgpack.decode(keys.read(size), type=Part)
