"""MOVED"""

from needrate.common.files import ending as ending
from needrate.common.files import read_unpacked as read_unpacked
