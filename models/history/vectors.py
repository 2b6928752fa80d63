"""MOVED"""

from needrate.models.factors.vectors import AttributeEffects as AttributeEffects
from needrate.models.factors.vectors import as_features as as_features
