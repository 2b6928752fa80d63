"""MOVED"""

from needrate.stream.kafka.fetched import VISIT_TIME_HEADER as VISIT_TIME_HEADER  # noqa
from needrate.stream.kafka.fetched import CLOCK_MS as CLOCK_MS
from needrate.stream.kafka.fetched import visit_ms as visit_ms
