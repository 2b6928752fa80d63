"""MOVED"""

from needrate.trainer.evaluation.cases import histories_of as histories_of
from needrate.trainer.evaluation.cases import without_tested as without_tested
