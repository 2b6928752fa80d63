"""MOVED"""

from needrate.models.factors.parameters import Calibration as Calibration  # noqa
from needrate.models.factors.parameters import Effects as Effects  # noqa
from needrate.models.factors.parameters import History as History  # noqa
from needrate.models.factors.parameters import Vector as Vector  # noqa
from needrate.models.factors.parameters import stored_rows as stored_rows  # noqa
