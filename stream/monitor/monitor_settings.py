"""What a monitor reads, and how long it waits for ratings."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import timedelta

from needrate.events.decoding.mapping import FieldMapping, UpdateMapping
from needrate.events.decoding.shared_topic import SharedTopic
from needrate.store.customers import DEFAULT_EXPIRY
from needrate.store.visitors import DEFAULT_MOST_VISITORS
from needrate.stream.kafka.kafka_settings import Topics, UpdateTopics


@dataclass(frozen=True)
class Remembering:
    topics: UpdateTopics = field(default_factory=UpdateTopics)
    expiry: timedelta = DEFAULT_EXPIRY
    customer_mapping: UpdateMapping = field(default_factory=lambda: UpdateMapping(owner="customer"))
    product_mapping: UpdateMapping = field(default_factory=lambda: UpdateMapping(owner="product"))


@dataclass(frozen=True)
class MonitorSettings:
    topics: Topics
    window: timedelta
    mapping: FieldMapping = field(default_factory=FieldMapping)
    remembering: Remembering | None = None
    take_over: bool = False
    most_visitors: int = DEFAULT_MOST_VISITORS

    def shared(self, columns: Iterable[str] = ()) -> SharedTopic | None:
        """For a model with these columns, if the feedback topic is the input topic."""
        if not self.topics.input_has_ratings:
            return None
        return SharedTopic.for_model(self.mapping, () if self.remembering else columns)


def usual_group(name: str) -> str:
    """The consumer group of this model name's monitors, unless they are given another."""
    return f"needrate.{name}.monitor"
