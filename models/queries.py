"""MOVED"""

from needrate.recommend.query import DEFAULT_REASONS as DEFAULT_REASONS
from needrate.recommend.query import DEFAULT_TOP as DEFAULT_TOP
