"""From records of the feedback, customer and product topics to facts for the store."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from needrate.models.catalogue import Catalogue
from needrate.models.document import Document
from needrate.scoring.decoding.keys import read_key
from needrate.scoring.decoding.limits import checked
from needrate.scoring.decoding.mapping import SKIPPED, FieldMapping, with_columns
from needrate.scoring.decoding.mapping_check import MappingCheck
from needrate.scoring.decoding.paths import WHOLE_EVENT, at
from needrate.scoring.events import Rejection
from needrate.scoring.ids import customer_text
from needrate.store.attributes import LONGEST_ID, AttributeReader, BadAttribute, is_storable
from needrate.store.records import Fact
from needrate.stream.kafka.records import Gap, Unreadable, milliseconds
from needrate.stream.mapping_log import MappingLog

from .ratings import NOT_A_RATING, Feedback, FeedbackReader, Purchase, customer_of
from .settings import MonitorSettings


@dataclass
class Changes:
    """What one partition's records say."""

    facts: dict[str, list[Fact]] = field(default_factory=lambda: defaultdict(list))
    counts: Counter[str] = field(default_factory=Counter)
    problem: tuple[int, str] | None = None
    """The offset of the first record that can't be used, and why."""

    def reject(self, offset: int, why: str) -> None:
        self.counts["rejected"] += 1
        self.problem = self.problem or (offset, why)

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
    def __init__(self, document: Document, settings: MonitorSettings) -> None:
        # The monitor's counting reads the same records, and reports what the mapping misses.
        check = MappingCheck(settings.mapping, ())
        self._reader = FeedbackReader(document.ratings, settings.mapping, settings.topics, check)

    def read(self, records: list[Any]) -> Changes:
        changes = Changes()
        for record in changes.readable(records):
            offset, event = record.offset, self._reader.read(record)
            if isinstance(event, Rejection):
                if event is not SKIPPED and event is not NOT_A_RATING:
                    changes.reject(offset, event.message)
            elif not is_storable(event.product):
                changes.counts["no_product"] += 1
            elif isinstance(event, Purchase) and event.value < 0:
                changes.counts["refunds"] += 1
            else:
                label = event.label if isinstance(event, Feedback) else None
                kind: Any = "purchase" if label is None else "rating"
                fact = Fact(event.time, offset, kind, event.product, label)
                changes.facts[event.customer].append(fact)
                changes.counts[f"{kind}s"] += 1
        return changes


class UpdateChanges:
    """Of customers or of products."""

    def __init__(self, document: Document, mapping: FieldMapping, of_products: bool) -> None:
        self._mapping, self._attributes = mapping, AttributeReader(document, of_products)
        self._owner = owner = "product" if of_products else "customer"
        self._id_name = "product" if of_products else "customer_id"
        self._trained = Catalogue.of(document).lookup if of_products else None
        self._hint = f"see --{owner}-field"
        self._check = MappingLog(mapping, {"customer_id", "profile"}, self._in_own_words)

    def read(self, records: list[Any]) -> Changes:
        changes = Changes()
        records = changes.readable(records)
        self._check.see(record.value for record in records if record.value)
        for record in records:
            try:
                name, facts = self._read(record)
            except BadAttribute as error:
                changes.reject(record.offset, self._in_own_words(str(error)))
                continue
            changes.facts[name] += facts
            changes.counts["new_products"] += (
                self._trained is not None and name not in self._trained
            )
            changes.counts[f"{self._owner}_{'updates' if record.value else 'tombstones'}"] += 1
        changes.counts["too_long"], self._attributes.too_long = self._attributes.too_long, 0
        return changes

    def _read(self, record: Any) -> tuple[str, list[Fact]]:
        when = milliseconds(record.timestamp), record.offset
        if record.value is None:
            return self._id(record, {}), [Fact(*when, "forgotten")]
        message = checked(
            record.value, self._mapping.message, 'an update looks like {"price": 9.5}'
        )
        if isinstance(message, Rejection):
            raise BadAttribute(message.message)
        name, attributes = self._id(record, message), self._attributes.read(self._given(message))
        if not attributes:
            raise BadAttribute(f"it names no attribute; {self._hint}")
        return name, [Fact(*when, "attribute", *attribute) for attribute in attributes.items()]

    def _id(self, record: Any, message: dict[str, Any]) -> str:
        mapping, key = self._mapping, record.key
        key_ids = read_key(mapping.key_paths, key, record.headers)
        paths = *mapping.fields.get("customer_id", ()), *([] if key else [self._id_name])
        found = (key_ids.get(path) or customer_text(at(message, path)) for path in paths)
        name = customer_of(next(filter(None, found), None), key, key_ids, mapping, self._check)
        if name and self._owner == "product":
            name = name.strip()
        if not name:
            misfit = mapping.misfit(key) if key and mapping.key_paths else self._hint
            raise BadAttribute(f"it has no id, which should be its key; {misfit}")
        if len(name) > LONGEST_ID:
            raise BadAttribute(f"its id has over {LONGEST_ID:,} characters")
        return name

    def _given(self, message: dict[str, Any]) -> dict[str, Any]:
        """Unlike in a profile event, a null is passed on: it makes its attribute unknown."""
        mapping = self._mapping
        paths = mapping.fields.get(
            "profile", [*["profile"] * (self._owner == "customer"), WHOLE_EVENT]
        )
        whole = next((one for path in paths if isinstance(one := at(message, path), dict)), {})
        found = {
            name: next((one for path in own if (one := at(message, path)) is not None), None)
            for name, own in mapping.columns.items()
        }
        ids = self._id_name, *mapping.fields.get("customer_id", ())
        return with_columns({n: one for n, one in whole.items() if n not in ids}, found)

    def _in_own_words(self, text: str) -> str:
        option = f"--{self._owner}-field"
        text = text.replace("--field customer_id", f"{option} id")
        return text.replace("--field profile", f"{option} attributes").replace("customer id", "id")
