"""MOVED"""

from needrate.store.products import listing_of as listing_of
