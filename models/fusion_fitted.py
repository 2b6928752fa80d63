"""MOVED"""

from needrate.models.experts.fusion import evidence as evidence
