"""MOVED"""

from needrate.cli.arguments import table_options as table_options  # noqa
from needrate.cli.arguments import read_tables as read_tables
