"""MOVED"""

from needrate.rollout.verdict import Step as Step  # noqa
