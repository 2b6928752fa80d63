"""MOVED"""

from needrate.recommend.query import SEPARATOR as SEPARATOR
from needrate.recommend.query import PackedHistory as PackedHistory
