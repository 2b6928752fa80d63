"""One run of the loop: collect, train, compare, and start a rollout."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from needrate.common.errors import NeedrateError
from needrate.events.decoding.mapping import FieldMapping
from needrate.models import Model
from needrate.registry.documents import Schedule, Version
from needrate.registry.gate import nothing_in_common, rating_differences
from needrate.registry.registry import Registry
from needrate.registry.rollouts import Rollouts, measure_for
from needrate.rollout.verdict import LAST_SHARE, Measure
from needrate.store.customers import CustomerStore
from needrate.stream.health.heartbeats import running
from needrate.stream.interaction_reader import labels_of
from needrate.stream.kafka.kafka_settings import Kafka, Topics
from needrate.stream.kafka.scanning import Bookmark
from needrate.tables.table import Table
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.successor import Retrainer

from .collector import Collector
from .folder import Folder
from .rows import FINGERPRINT, InteractionColumns, Row
from .training_tables import merged, without_forgotten

# The folder has names of its own for these, which stay the same whatever a model calls them.
_CUSTOMER, _TIME = "needrate.customer", "needrate.time"
_PURCHASES = InteractionColumns(
    _CUSTOMER, _TIME, "product", "rating", "value", "event_id", "kind", "order"
)


@dataclass(frozen=True)
class Loop:
    registry: Registry
    kafka: Kafka
    topics: Topics
    mapping: FieldMapping
    min_ratings: int
    judge: Measure | None
    decide_within: timedelta
    say: Callable[[str], None]

    def run(self, folder: Folder, tables: Callable[[], Tables]) -> str:
        """Gives what came of it. The tables are read only if there is reason to train."""
        version = self.registry.find(None)
        live, judge = self.registry.load(version), measure_for(self.judge, LAST_SHARE, version)
        self._collect(live, folder)
        rows, deleted = folder.rows(self._not_forgotten)
        _, deleted_purchases = folder.purchases(self._not_forgotten)
        for kind, count in ("ratings", deleted), ("purchases", deleted_purchases):
            if count:
                self.say(f"Deleted the {kind} of customers who were forgotten: {count:,}")
        if not labels_of(version.ratings):
            return (
                "The live version predicts no ratings, and only ratings can tell here whether a new"
                " model is better. Purchases are kept; `needrate train` on a fresh export, and"
                " `needrate rollout start` that"
            )
        if waiting := self._rollout_under_way():
            return waiting
        rows.sort(key=lambda row: row[_TIME])
        # A version's time is cut to whole seconds.
        trained = version.published + timedelta(seconds=1)
        unseen = sum(datetime.fromisoformat(row[_TIME]) > trained for row in rows)
        if (new := min(unseen, folder.state.untried)) < self.min_ratings:
            return f"Too few new ratings to train: {new:,}, of the {self.min_ratings:,} needed"
        result = self._train(live, version, tables(), rows, unseen, judge)
        folder.note_trained()
        return result

    def _collect(self, live: Model, folder: Folder) -> None:
        known = {
            row[FINGERPRINT]
            for read in (folder.rows, folder.purchases)
            for row in read(list)[0]
            if FINGERPRINT in row
        }
        collector = Collector(live, self.kafka, self.topics, self.mapping, self.registry)
        bookmark = Bookmark(dict(folder.state.offsets))
        collected = asyncio.run(collector.collect(None, bookmark, known))
        columns = InteractionColumns.of(live.document)
        names = {columns.customer: _CUSTOMER, columns.time: _TIME}
        rows = [{names.get(n, n): cell for n, cell in row.items()} for row in collected.rows]
        for warning in bookmark.warnings:
            self.say(f"warning: {warning}; run this more often, or keep that topic for longer")
        rows = [row for row in rows if _CUSTOMER in row]
        purchases = [
            {name: cell for name, cell in _PURCHASES.cells(purchase).items() if cell}
            for purchase in collected.purchases
        ]
        folder.add(rows, bookmark.offsets, purchases)
        self.say(f"New ratings collected: {len(rows):,}")
        if purchases:
            self.say(f"New purchases collected: {len(purchases):,}")
        for line in *collected.remarks(), *collector.check.findings():
            self.say(line)

    def _not_forgotten(self, rows: list[Row]) -> list[Row]:
        marks = CustomerStore(self.registry).forgotten(list({row[_CUSTOMER] for row in rows}))
        return [
            row
            for row in rows
            if (mark := marks.get(row[_CUSTOMER])) is None
            or round(datetime.fromisoformat(row[_TIME]).timestamp() * 1000) > mark
        ]

    def _rollout_under_way(self) -> str:
        deployment = self.registry.deployment()
        if not (rollout := deployment and deployment.unfinished):
            return ""
        self._warn_if_unmonitored()
        return f"A rollout of version {rollout.candidate.version} is still {rollout.state}"

    def _train(
        self,
        live: Model,
        version: Version,
        tables: Tables,
        rows: list[Row],
        unseen: int,
        judge: Measure,
    ) -> str:
        columns = InteractionColumns.of(live.document)
        customer, time = columns.customer, columns.time
        names = {_CUSTOMER: customer, _TIME: time}
        labels = set(live.document.ratings.labels)
        if len(usable := [row for row in rows if row.get(columns.rating) in labels]) < len(rows):
            self.say(f"Ratings on an earlier scale are left out: {len(rows) - len(usable):,}")
        renamed = [
            {names.get(name, name): cell for name, cell in row.items() if name != FINGERPRINT}
            for row in usable
        ]
        tables, forgotten = without_forgotten(tables, customer, CustomerStore(self.registry))
        if forgotten:
            self.say(
                f"Rows of the tables left out, as their customers were forgotten: {forgotten:,}"
            )
        tables, doubles = merged(live, tables, Table.from_dicts("collected ratings", renamed), time)
        if doubles:
            self.say(f"Exported ratings that were collected too, and count once: {doubles:,}")
        if 2 * len(tables.ratings) < (version.rows or 0):
            raise NeedrateError(
                f"there are only {len(tables.ratings):,} ratings, and the live version had"
                f" {version.rows:,}; check that the export is whole"
            )
        unused = {customer, time} - {live.document.customer_column, live.document.time_column}
        attempt = Retrainer(live, tables, tuple(unused), self.say).attempt(unseen)
        self.say(attempt.comparison)
        if not attempt.is_better:
            return "The new model is not clearly better, so it is not rolled out"
        differences = rating_differences(Version.of(attempt.model, 0), version)
        for problem in *differences, *nothing_in_common(attempt.model.document, live.document):
            raise NeedrateError(
                f"the new model is not rolled out, because {problem}; check the tables"
            )
        return self._roll_out(attempt.model, version, judge)

    def _roll_out(self, model: Model, live: Version, judge: Measure) -> str:
        registry = self.registry
        if registry.find(None).digest != live.digest:
            return "Another version went live meanwhile, so the new model is not rolled out"
        number = registry.publish(model, activate=False, cause="retrain found it better")
        if any(entry.action == "start" and entry.version == number for entry in registry.history()):
            return self._rollout_under_way() or f"{registry.name}@{number} has been tried already"
        schedule = Schedule(judge=judge, seconds=self.decide_within.total_seconds())
        try:
            rollout = Rollouts(registry).start(number, None, auto=True, schedule=schedule)
        except NeedrateError:
            if waiting := self._rollout_under_way():
                return waiting
            raise
        self._warn_if_unmonitored()
        return f"Rollout {rollout.id} of {registry.name}@{number} has started, in shadow"

    def _warn_if_unmonitored(self) -> None:
        if not any(process.role == "monitor" for process in running(self.registry)):
            self.say("warning: no monitor is running, so the rollout can't go on; start one")
