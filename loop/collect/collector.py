"""MOVED"""

from needrate.loop.collector import Collector as Collector
