"""What a worker reads and writes, and how it answers."""

from pydantic import BaseModel, InstanceOf

from needrate.models.queries import DEFAULT_REASONS
from needrate.scoring.decoding.mapping import FieldMapping
from needrate.stream.kafka.settings import Kafka, Start, Topics


class WorkerSettings(BaseModel, frozen=True):
    kafka: Kafka
    topics: Topics = Topics()
    group: str
    start: Start = "earliest"
    reasons: int | None = DEFAULT_REASONS
    mapping: InstanceOf[FieldMapping] = FieldMapping()
