"""MOVED"""

from needrate.models.experts.fusion_paper import combine as combine
