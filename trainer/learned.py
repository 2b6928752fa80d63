"""MOVED"""

from needrate.trainer.experts.learned import Learned as Learned
