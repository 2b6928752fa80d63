"""Keeps track of the topics that a producer writes, which an operator may delete at any time."""

import asyncio
from collections.abc import Collection
from contextlib import closing, suppress

from needrate.common.errors import NeedrateError
from needrate.common.troubles import NOTICE_SECONDS, Trouble

from .connection import admin, lacks_right
from .kafka_settings import Kafka
from .metadata import Metadata, Topic
from .topics import create

_APPEAR_SECONDS = 0.1
_LOOK_SECONDS = 3


class Destinations:
    def __init__(self, kafka: Kafka, loss: Trouble) -> None:
        self._kafka, self._metadata, self._loss = kafka, Metadata(kafka), loss
        self._known: dict[str, Topic] = {}
        """As each last was while it existed."""
        self.close = self._metadata.close

    async def prepare(self, topics: Collection[str], sources: Collection[str]) -> list[str]:
        """Create those that are missing, as they were, or else like one that is known.

        Gives those that stay missing, since none is known.
        """
        found = await self._describe({*topics, *sources, *self._known})
        model = next((name for name in (*sources, *found) if found[name].partitions), None)
        for name in sorted(topics):
            if found[name].is_hidden:
                raise lacks_right("Write", "topic", name)
            if not found[name].partitions:
                if not (shape := self._known.get(name) or next(iter(self._known.values()), None)):
                    continue
                async with admin(self._kafka) as client:
                    await create(client, name, shape, model)
                self._report_deleted(name)
                # Its new id is what tells a later deletion from this one.
                while not (await self._describe([name]))[name].partitions:
                    await asyncio.sleep(_APPEAR_SECONDS)
        self.close()
        return sorted(set(topics) - self._known.keys())

    async def keep_watching(self, topics: Collection[str]) -> None:
        """If another program makes a topic again at once, no write fails or is even slow."""
        with closing(self._metadata):
            while True:
                with suppress(NeedrateError):  # An outage of Kafka is reported elsewhere.
                    await self._describe(topics)
                await asyncio.sleep(_LOOK_SECONDS)

    async def have_changed(self, topics: Collection[str]) -> bool:
        before = {name: self._known[name].id for name in topics if name in self._known}
        found = await self._describe(topics)
        return any(not now.partitions or before.get(name) != now.id for name, now in found.items())

    def cause_of_wait(self, topics: Collection[str]) -> str:
        for name in sorted(topics):
            topic = self._known[name]
            if parts := topic.leaderless or topic.under_replicated:
                lack = "no leader" if topic.leaderless else "replicas out of sync"
                return f'partition {parts[0]} of "{name}" has {lack}; bring its brokers back'
        return "check the topics' min.insync.replicas, and the brokers' disks and quotas"

    async def _describe(self, topics: Collection[str]) -> dict[str, Topic]:
        found = await self._metadata.describe(topics)
        for name, topic in found.items():
            if topic.partitions:
                if self._known.get(name, topic).id != topic.id:
                    self._report_deleted(name)
                self._known[name] = topic
        return found

    def _report_deleted(self, name: str) -> None:
        old = self._known.get(name)
        self._loss.begin(remade(name), NOTICE_SECONDS, occasion=old.id if old else "")


def remade(topic: str) -> str:
    return (
        f'The topic "{topic}" was deleted, and has been made again. Work goes on from its start;'
        " whatever was unread in the old one is gone, so send that again if you can"
    )
