"""MOVED"""

from needrate.models.experts.fusion import softmax as softmax
