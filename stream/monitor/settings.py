"""What a monitor reads, and how long it waits for ratings."""

from dataclasses import dataclass, field
from datetime import timedelta

from needrate.scoring.decoding.mapping import FieldMapping
from needrate.stream.kafka.settings import Topics


@dataclass(frozen=True)
class MonitorSettings:
    topics: Topics
    window: timedelta
    mapping: FieldMapping = field(default_factory=FieldMapping)
