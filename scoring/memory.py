"""MOVED"""

from needrate.scoring.batch import Recall as Recall
from needrate.scoring.batch import Remembered as Remembered
from needrate.scoring.stages import fill_in as fill_in
