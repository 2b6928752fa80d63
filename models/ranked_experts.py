"""MOVED"""

from needrate.models.model import Listed as Listed
