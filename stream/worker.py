"""The worker: waits for a model and for Kafka, then scores until it is told to stop."""

import asyncio
import gc
import logging
import signal
from functools import partial

from aiokafka.errors import KafkaError

from needrate.registry.store import Registry
from needrate.registry.watching import Watcher

from .connection import KafkaUnavailable, admin, explain
from .outbox import Outbox
from .parcels import Records, parcels_for
from .settings import WorkerSettings
from .topics import prepare_group, prepare_topics
from .transport import Delivery, FetchApp

log = logging.getLogger(__name__)

_SHUTDOWN_SECONDS = 7
_PROBE_SECONDS = 2


class Worker:
    def __init__(self, registry: Registry, settings: WorkerSettings) -> None:
        self._settings = settings
        self._watcher = Watcher(registry)
        self._outbox = Outbox(settings.kafka)
        self._app: FetchApp | None = None
        self._kafka_away = False

    def serve(self) -> None:
        """Run until SIGTERM or SIGINT. Raises NeedrateError for a fault that waiting can't mend."""
        # Not asyncio.run: that waits for every task, and aiokafka's never end with the broker away.
        loop = asyncio.new_event_loop()
        asyncio.set_event_loop(loop)
        try:
            loop.run_until_complete(self._serve())
        finally:
            logging.getLogger("asyncio").disabled = True

    async def _serve(self) -> None:
        working = asyncio.create_task(self._work())
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, working.cancel)
        # What is loaded by now lives for ever, so the collector need not look at it again.
        gc.freeze()
        self._watcher.start()
        try:
            await working
        except asyncio.CancelledError:
            log.info("Stopping")
        except KafkaError as error:
            raise explain(error, self._settings.kafka) from None
        finally:
            self._watcher.stop()
            if self._app:
                await self._app.finish(_SHUTDOWN_SECONDS)
            await self._outbox.close()

    async def _work(self) -> None:
        settings = self._settings
        topic = settings.topics.input_topic
        while not await self._reached(self._prepare):
            await asyncio.sleep(1)
        while self._watcher.deployed is None:
            await asyncio.sleep(0.05)
        self._app = FetchApp(settings.kafka, settings.group, topic, self._score)
        probing = asyncio.create_task(self._probe_kafka())
        try:
            await self._app.run()
        finally:
            probing.cancel()

    def _score(self, records: Records) -> Delivery:
        assert self._watcher.deployed
        parcels = parcels_for(records, self._watcher.deployed, self._settings)
        return partial(self._outbox.deliver, parcels)

    async def _prepare(self) -> None:
        settings = self._settings
        shape = await prepare_topics(settings)
        topic, latest = settings.topics.input_topic, settings.start == "latest"
        await prepare_group(settings.kafka, settings.group, topic, shape, latest)

    async def _probe_kafka(self) -> None:
        """aiokafka rides out an outage by itself, but reports it a hundred times a second."""

        async def ask_until_it_fails() -> None:
            async with admin(self._settings.kafka) as client:
                while True:
                    await client.describe_cluster()
                    self._note_kafka(None)
                    await asyncio.sleep(_PROBE_SECONDS)

        while True:
            await self._reached(ask_until_it_fails)
            await asyncio.sleep(_PROBE_SECONDS)

    async def _reached(self, attempt: Delivery) -> bool:
        try:
            await attempt()
        except KafkaUnavailable as error:
            self._note_kafka(error)
            return False
        self._note_kafka(None)
        return True

    def _note_kafka(self, trouble: KafkaUnavailable | None) -> None:
        if trouble and not self._kafka_away:
            log.warning("%s; trying again", trouble)
        elif self._kafka_away and not trouble:
            log.info("Kafka answers")
        self._kafka_away = trouble is not None
