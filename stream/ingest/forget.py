"""MOVED"""

from needrate.stream.ingest.ledger import forget_in_kafka as forget_in_kafka
