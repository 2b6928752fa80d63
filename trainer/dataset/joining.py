"""MOVED"""

from needrate.trainer.dataset.sources import stacked as stacked
