"""MOVED"""

from needrate.stream.monitor.tally import IntervalPoint as IntervalPoint
from needrate.stream.monitor.tally import Tally as CountStore  # noqa
