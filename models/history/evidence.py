"""MOVED"""

from needrate.models.factors.evidence import Evidence as Evidence
from needrate.models.factors.evidence import HistoryFusion as HistoryFusion
