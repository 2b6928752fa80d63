"""MOVED"""

from needrate.models.factors.tastes import IMPLICIT_SMOOTHING as HINT_SMOOTHING  # noqa
from needrate.recommend.query import Histories as Histories
