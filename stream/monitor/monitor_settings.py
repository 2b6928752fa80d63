"""What a monitor reads, and how long it waits for ratings."""

from dataclasses import dataclass, field
from datetime import timedelta

from needrate.events.decoding.mapping import FieldMapping
from needrate.store.customers import DEFAULT_EXPIRY
from needrate.stream.kafka.kafka_settings import Topics, UpdateTopics


@dataclass(frozen=True)
class Remembering:
    topics: UpdateTopics = field(default_factory=UpdateTopics)
    expiry: timedelta = DEFAULT_EXPIRY
    customer_mapping: FieldMapping = field(default_factory=FieldMapping)
    product_mapping: FieldMapping = field(default_factory=FieldMapping)
    """In both, `customer_id` stands for an update's id, and `profile` for its attributes."""


@dataclass(frozen=True)
class MonitorSettings:
    topics: Topics
    window: timedelta
    mapping: FieldMapping = field(default_factory=FieldMapping)
    remembering: Remembering | None = None
    take_over: bool = False
