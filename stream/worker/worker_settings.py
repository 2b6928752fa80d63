"""What a worker reads and writes, and how it answers."""

from typing import Literal

from pydantic import BaseModel, InstanceOf

from needrate.common.errors import NeedrateError
from needrate.common.troubles import Troubles
from needrate.events.decoding.mapping import FieldMapping
from needrate.events.decoding.shared_topic import SharedTopic
from needrate.recommend.query import DEFAULT_REASONS, Options
from needrate.store.recaller import DEFAULT_WAIT_SECONDS
from needrate.stream.kafka.kafka_settings import Kafka, Start, Topics, UpdateTopics
from needrate.stream.kafka.producer import Recode

OutputFormat = Literal["json", "avro"]


class WorkerSettings(BaseModel, frozen=True):
    kafka: Kafka
    topics: Topics = Topics()
    update_topics: UpdateTopics = UpdateTopics()
    group: str
    start: Start = "earliest"
    reasons: int | None = DEFAULT_REASONS
    mapping: InstanceOf[FieldMapping] = FieldMapping()
    remember: bool = False
    repeats: bool = False
    redis_wait: float = DEFAULT_WAIT_SECONDS
    explore: float = 0
    exactly_once: bool = False
    take_over: bool = False
    output_format: OutputFormat = "json"

    @property
    def options(self) -> Options:
        return Options(self.reasons, self.repeats, self.explore)

    @property
    def writes_enriched(self) -> bool:
        return self.remember or bool(self.explore)

    @property
    def shared(self) -> SharedTopic | None:
        return SharedTopic(self.mapping, self.remember) if self.topics.input_has_ratings else None


def recoder(settings: WorkerSettings, troubles: Troubles) -> Recode | None:
    if settings.output_format == "json":
        return None
    if (registry := settings.kafka.schemas) is None:
        raise NeedrateError("--output-format avro needs NEEDRATE_SCHEMA_REGISTRY; set it")
    from .avro_output import AvroOutput

    return AvroOutput(registry, (settings.topics.output_topic, settings.topics.shadow), troubles)
