"""MOVED"""

from needrate.recommend.query import MAX_HISTORY as MAX_HISTORY
