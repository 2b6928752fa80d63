"""MOVED"""

from needrate.store.customers import tombstone_of as tombstone_of
