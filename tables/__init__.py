"""Reads and writes tables, in the many forms that people save them."""
