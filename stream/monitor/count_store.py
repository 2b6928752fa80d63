"""MOVED"""

from needrate.stream.monitor.tally import IntervalPoint as IntervalPoint  # noqa
from needrate.stream.monitor.tally import Tally as CountStore  # noqa
