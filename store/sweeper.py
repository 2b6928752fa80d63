"""MOVED"""

from needrate.store.products import LONGEST_WAIT as LONGEST_WAIT
from needrate.store.products import Sweeper as Sweeper
