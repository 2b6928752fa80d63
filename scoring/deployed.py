"""MOVED"""

from needrate.scoring.batch import SHORT_DIGEST as SHORT_DIGEST
from needrate.scoring.batch import Deployed as Deployed
from needrate.scoring.batch import RunningRollout as RunningRollout
