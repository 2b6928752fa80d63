"""MOVED"""

from needrate.tables.table import cell_items as cell_items
