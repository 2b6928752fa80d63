"""What a worker reads and writes, and how it answers."""

from dataclasses import replace

from pydantic import BaseModel, InstanceOf

from needrate.models.queries import DEFAULT_REASONS
from needrate.scoring.decoding.mapping import FieldMapping
from needrate.store.recalling import DEFAULT_WAIT_SECONDS
from needrate.stream.kafka.settings import Kafka, Start, Topics


class WorkerSettings(BaseModel, frozen=True):
    kafka: Kafka
    topics: Topics = Topics()
    group: str
    start: Start = "earliest"
    reasons: int | None = DEFAULT_REASONS
    mapping: InstanceOf[FieldMapping] = FieldMapping()
    remember: bool = False
    repeats: bool = False
    redis_wait: float = DEFAULT_WAIT_SECONDS

    def mapping_for_input(self) -> FieldMapping:
        """The input topic may carry ratings and purchases too."""
        shared = self.topics.input_has_ratings
        return replace(self.mapping, skips_ratings=shared, has_purchases=self.remember)
