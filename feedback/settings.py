"""What a monitor reads, and how long it waits for ratings."""

from dataclasses import dataclass, field
from datetime import timedelta

from needrate.scoring.layout import Layout
from needrate.stream.settings import Topics


@dataclass(frozen=True)
class MonitorSettings:
    topics: Topics
    window: timedelta
    layout: Layout = field(default_factory=Layout)
