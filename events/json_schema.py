"""MOVED"""

from needrate.models.json_schema import KINDS as KINDS
from needrate.models.json_schema import schema as schema
