"""MOVED"""

from needrate.tables.frames import is_frame as is_frame
from needrate.tables.frames import plain as plain
from needrate.tables.frames import plain_columns as plain_columns
