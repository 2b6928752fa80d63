"""MOVED"""

from needrate.common.errors import install_hint as install_hint  # noqa
from needrate.common.errors import _EXTRAS as _EXTRAS
