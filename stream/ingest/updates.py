"""From records of the feedback, customer and product topics to facts for the store."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from needrate.events.decoding.interaction_decoder import IGNORED_KIND, OWN_SHAPE_HEADER
from needrate.events.decoding.limits import checked
from needrate.events.decoding.mapping import SKIPPED, UpdateMapping
from needrate.events.decoding.mapping_check import MappingCheck, MappingLog
from needrate.events.decoding.paths import read_key
from needrate.events.logins import Login
from needrate.events.types import Rejection
from needrate.models.document import Document
from needrate.store.attribute_reader import LONGEST_ID, AttributeReader, BadAttribute, is_storable
from needrate.store.facts import Fact, Tombstone, facts_of
from needrate.store.records import Change
from needrate.store.spellings import Spellings
from needrate.stream.interaction_reader import (
    NOT_A_RATING,
    InteractionReader,
    Readings,
    customer_of,
    labels_of,
)
from needrate.stream.kafka.fetched import CLOCK_MS, Gap, Unreadable, milliseconds
from needrate.stream.kafka.producer import now_ms
from needrate.stream.monitor.monitor_settings import MonitorSettings

from .update_attributes import attributes_of, variant_refusal

log = logging.getLogger(__name__)

_TOO_LONG = f"{LONGEST_ID:,} characters"


@dataclass
class Changes:
    """What one partition's records say."""

    source: int
    facts: dict[str, list[Change]] = field(default_factory=lambda: defaultdict(list))
    logins: list[Login] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    problem: tuple[int, str] | None = None
    """The offset of the first record that can't be used, and why."""

    def reject(self, offset: int, why: str) -> None:
        self.counts["rejected"] += 1
        self.problem = self.problem or (offset, why)

    def time_of(self, time: int) -> int:
        """0 if it has none. No time lies in the future, or its record would outlast later ones."""
        now = now_ms()
        self.counts["future"] += time > now + CLOCK_MS
        return min(time, now)

    def readable(self, records: list[Any]) -> list[Any]:
        for record in records:
            if isinstance(record, Unreadable):
                self.reject(record.offset, record.problem)
            elif isinstance(record, Gap):
                self.counts["lost"] += record.lost
            elif record.timestamp <= 0:
                self.counts["no_time"] += 1
        return [record for record in records if not isinstance(record, Unreadable | Gap)]


class FeedbackChanges:
    def __init__(self, document: Document, settings: MonitorSettings, products: Spellings) -> None:
        self._products = products
        # The monitor's counting reads the same records, and reports what the mapping misses.
        check = MappingCheck(settings.mapping, ())
        labels, means = labels_of(document.ratings), document.log_columns.kind_means
        self._reader = InteractionReader(labels, means, settings.mapping, settings.shared(), check)
        self._readings: dict[int, Readings] = {}

    def look(self, by_source: Mapping[int, list[Any]]) -> None:
        """At a whole fetch, before `read`: one partition may hold too few to show their scale."""
        self._readings = self._reader.read_all(
            {
                source: [record for record in records if not isinstance(record, Unreadable | Gap)]
                for source, records in by_source.items()
            }
        )

    def read(self, records: list[Any], source: int) -> Changes:
        changes = Changes(source)
        changes.readable(records)
        for offset, event in self._readings[source]:
            if event is IGNORED_KIND:
                changes.counts["ignored"] += 1
            elif isinstance(event, Login):
                changes.logins.append(event)
            elif isinstance(event, Rejection):
                if event is not SKIPPED and event is not NOT_A_RATING:
                    changes.reject(offset, event.message)
            elif not is_storable(event.product):
                changes.counts["no_product"] += 1
            elif not all(map(is_storable, filter(None, (event.order, event.rating)))):
                changes.reject(offset, f"its order or rating has a NUL, or over {_TOO_LONG}")
            else:
                dated = replace(event, time=changes.time_of(event.time))
                changes.facts[event.customer] += facts_of(dated, source, event.event_id)
                changes.counts[f"{event.kind}s"] += 1
                changes.counts["new_products"] += self._products.find(event.product) is None
        return changes


class UpdateChanges:
    """Of customers, or else of these products."""

    def __init__(
        self, document: Document, mapping: UpdateMapping, products: Spellings | None = None
    ) -> None:
        self._mapping, self._products = mapping, products
        self._unmapped = UpdateMapping(owner=mapping.owner)
        self._attributes = AttributeReader(document, of_products=bool(products))
        self._trained = frozenset(document.products.ids if products and document.products else ())
        self._hint = f"see {mapping.option}"
        self._check = MappingLog(mapping, {"id", "attributes"})

    def read(self, records: list[Any], source: int) -> Changes:
        changes, told = Changes(source), len(self._attributes.misspelt)
        records = changes.readable(records)
        mapped = (record for record in records if OWN_SHAPE_HEADER not in record.headers)
        self._check.see(record.value for record in mapped if record.value)
        for record in records:
            try:
                name, attributes = self._read(record)
            except BadAttribute as error:
                changes.reject(record.offset, str(error))
                continue
            # As the oldest, a sell-out would lose to any table, and a tombstone to any rating.
            is_urgent = self._products or attributes is None
            time = changes.time_of(milliseconds(record.timestamp)) or (now_ms() if is_urgent else 0)
            offset = record.offset
            if self._products:
                given, name = name, self._products.find_or_add(name)
                changes.counts["respelled"] += name != given
                changes.counts["new_products"] += name not in self._trained
            if attributes is None:
                changes.facts[name].append(Tombstone(time, offset, source))
                changes.counts[f"{self._mapping.owner}_tombstones"] += 1
            else:
                changes.facts[name] += (
                    Fact(time, offset, "attribute", *named, source) for named in attributes.items()
                )
                changes.counts[f"{self._mapping.owner}_updates"] += 1
        changes.counts["too_long"], self._attributes.too_long = self._attributes.too_long, 0
        changes.counts["unclear"], self._attributes.unclear = self._attributes.unclear, 0
        for name, meant in list(self._attributes.misspelt.items())[told:]:
            log.warning('"%s" is stored as a new attribute; did you mean "%s"?', name, meant)
        return changes

    def _read(self, record: Any) -> tuple[str, dict[str, object] | None]:
        """An id, and its attributes. None deletes it."""
        is_posted = OWN_SHAPE_HEADER in record.headers
        mapping = self._unmapped if is_posted else self._mapping
        if record.value is None:
            return self._id(record, {}, mapping), None
        message = checked(record.value, mapping.message, 'an update looks like {"price": 9.5}')
        if isinstance(message, Rejection):
            raise BadAttribute(message.message)
        return self._id(record, message, mapping), attributes_of(message, mapping, self._attributes)

    def _id(self, record: Any, message: dict[str, Any], mapping: UpdateMapping) -> str:
        key = record.key
        key_ids = read_key(mapping.key_paths, key, record.headers)
        name = customer_of(mapping.id_in(message, key, key_ids), key, key_ids, mapping, self._check)
        if name and self._products:
            name = name.strip()
            if product := self._products.aliases.get(name):
                raise BadAttribute(variant_refusal(name, product))
        if not name:
            misfit = mapping.misfit(key) if key and mapping.key_paths else self._hint
            raise BadAttribute(f"it has no id, which should be its key; {misfit}")
        if len(name) > LONGEST_ID:
            raise BadAttribute(f"its id has over {_TOO_LONG}")
        return name
