"""MOVED"""

from needrate.common.profiles import ColumnFinder as ColumnFinder
from needrate.common.profiles import Profile as Profile
from needrate.common.profiles import flattened as flattened
from needrate.common.profiles import is_given as is_given
