"""MOVED"""

from needrate.tables.table import PROPENSITY_COLUMNS as COLUMNS  # noqa
from needrate.tables.table import EXPLORED as EXPLORED
from needrate.tables.table import PROPENSITY as PROPENSITY
from needrate.tables.table import SHOWN_AT as SHOWN_AT
