"""MOVED"""

from needrate.stream.ingest.ledger import Entries as Entries
from needrate.stream.ingest.ledger import Ledger as Ledger
from needrate.stream.ingest.ledger import restore as restore
