"""One run of the loop: collect, train, compare, start a rollout, and prune."""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from needrate.common.errors import NeedrateError
from needrate.events.decoding.mapping import FieldMapping
from needrate.models import Model
from needrate.registry.documents import Rollout, Schedule, Version
from needrate.registry.gate import nothing_in_common, rating_differences
from needrate.registry.registry import Registry
from needrate.registry.rollouts import Rollouts, describe_share, measure_for
from needrate.rollout.journal import JOIN_MS
from needrate.rollout.measures import OF_RATINGS, Measure
from needrate.rollout.verdict import FIRST_SHARE, LAST_SHARE, Step
from needrate.store.customers import CustomerStore
from needrate.store.links import Account
from needrate.stream.health.heartbeats import running
from needrate.stream.kafka.kafka_settings import Kafka, Topics
from needrate.tables.table import Table
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.evaluation.exam import FEWEST_QUESTIONS, Exam
from needrate.trainer.list_successor import ListRetrainer
from needrate.trainer.successor import Attempt, Retrainer

from .archive import CUSTOMER, TIME, Archive, Archived, time_ms
from .collector import Collector
from .folder import Folder
from .rows import FINGERPRINT, InteractionColumns, Row
from .timed_log import timed_log
from .training_tables import check_columns, merged, without_forgotten

_PUBLISHED = "retrain found it better"
_ROLLBACKS_KEPT = 2
_MOST_NEW_OF_ONE = 20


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
    keep: int = 5

    def run(self, folder: Folder, tables: Callable[[], Tables]) -> str:
        """Gives what came of it. The tables are read only if there is reason to train."""
        result = self._run(folder, tables)
        self._prune()
        return result

    def _run(self, folder: Folder, tables: Callable[[], Tables]) -> str:
        version = self.registry.find(None)
        live, judge = self.registry.load(version), measure_for(self.judge, LAST_SHARE, version)
        archive = Archive(folder, CustomerStore(self.registry), self.say)
        archive.collect(self._collector(live), live)
        archived = archive.read()
        has_choices, waiting = bool(live.document.choices), self._rollout_under_way()
        own = self._own_rollout() if has_choices else None
        if waiting and not own:
            return waiting
        latest = self.registry.find(own.candidate.version) if own else version
        since = latest.published.timestamp() + 1  # A version's time is cut to whole seconds.
        if (new := _count_new(archived, folder, since, has_choices)) < self.min_ratings:
            what = "purchases, views and ratings" if has_choices else "ratings"
            return (
                waiting
                or f"Too few new {what} to train: {new:,}, of the {self.min_ratings:,} needed"
            )
        kept = self._without_forgotten(live, tables())
        if has_choices:  # The rows of its own versions include views, which expire.
            is_own = version.version in self._own_versions()
            _check_whole(
                len(kept.ratings),
                folder.state.exported if is_own else version.log_rows,
                "exported rows",
            )
            attempt = self._by_lists(live, own, kept, archived, since)
        else:
            attempt = self._by_ratings(live, version, kept, archived.ratings, since)
        if not attempt:
            return (
                waiting
                or f"Too few customers have chosen anything new: it takes {2 * FEWEST_QUESTIONS}"
            )
        self.say(attempt.comparison)
        result = waiting or "The new model is not clearly better, so it is not rolled out"
        if attempt.is_better:
            result = self._roll_out(attempt.model, live, version, judge, own)
        folder.note_trained(len(kept.ratings))
        return result

    def _own_rollout(self) -> Rollout | None:
        deployment = self.registry.deployment()
        return (
            deployment.running
            if deployment and deployment.running and deployment.running.schedule
            else None
        )

    def _collector(self, live: Model) -> Collector:
        return Collector(live, self.kafka, self.topics, self.mapping, self.registry)

    def _rollout_under_way(self) -> str:
        deployment = self.registry.deployment()
        if not (rollout := deployment and deployment.unfinished):
            return ""
        self._warn_if_unmonitored()
        return f"A rollout of version {rollout.candidate.version} is still {rollout.state}"

    def _without_forgotten(self, live: Model, tables: Tables) -> Tables:
        customer = InteractionColumns.of(live.document).customer
        tables, forgotten = without_forgotten(tables, customer, CustomerStore(self.registry))
        if forgotten:
            self.say(
                f"Rows of the tables left out, as their customers were forgotten: {forgotten:,}"
            )
        return tables

    def _by_ratings(
        self, live: Model, version: Version, tables: Tables, rows: list[Row], since: float
    ) -> Attempt:
        columns = InteractionColumns.of(live.document)
        customer, time = columns.customer, columns.time
        names = {CUSTOMER: customer, TIME: time}
        labels = set(live.document.ratings.labels)
        if len(usable := [row for row in rows if row.get(columns.rating) in labels]) < len(rows):
            self.say(f"Ratings on an earlier scale are left out: {len(rows) - len(usable):,}")
        renamed = [
            {names.get(name, name): cell for name, cell in row.items() if name != FINGERPRINT}
            for row in usable
        ]
        tables, doubles = merged(live, tables, Table.from_dicts("collected ratings", renamed), time)
        if doubles:
            self.say(f"Exported ratings that were collected too, and count once: {doubles:,}")
        _check_whole(len(tables.ratings), version.rows, "ratings")
        used = live.document.customer_column, live.document.time_column
        unused = tuple(name for name in (customer, time) if name not in used)
        return Retrainer(live, tables, unused, self.say).attempt(
            sum(time_ms(row) > since * 1000 for row in usable)
        )

    def _by_lists(
        self, live: Model, own: Rollout | None, tables: Tables, archived: Archived, since: float
    ) -> Attempt | None:
        check_columns(live, tables)
        log, doubles = timed_log(live.document, tables, archived)
        if doubles:
            self.say(f"Exported rows that were collected too, and count once: {doubles:,}")
        if not (exam := Exam.of(log, live, since)):
            return None
        owners = {question.customer: question.customer for question in exam.questions}
        for customer, link in CustomerStore(self.registry).links.read(list(owners)).items():
            owners |= dict.fromkeys(link.cookies if isinstance(link, Account) else (), customer)
        first = datetime.fromtimestamp(exam.begins - JOIN_MS / 1000, UTC)
        showings = asyncio.run(self._collector(live).showings(owners, first))
        candidate = self.registry.load(own.candidate) if own else None
        return ListRetrainer(live, log, self.say).attempt(exam.after(showings), candidate)

    def _roll_out(
        self, model: Model, live: Model, version: Version, judge: Measure, beaten: Rollout | None
    ) -> str:
        registry, problems = self.registry, [*nothing_in_common(model.document, live.document)]
        if version.has_ratings or Version.of(model, 0).has_ratings:
            problems += rating_differences(Version.of(model, 0), version)
        for problem in problems:
            raise NeedrateError(
                f"the new model is not rolled out, because {problem}; check the tables"
            )
        if registry.find(None).digest != version.digest:
            return "Another version went live meanwhile, so the new model is not rolled out"
        number = registry.publish(model, activate=False, cause=_PUBLISHED)
        if any(entry.action == "start" and entry.version == number for entry in registry.history()):
            return self._rollout_under_way() or f"{registry.name}@{number} has been tried already"
        if beaten:
            cause = f"It no longer leads on the latest choices, and version {number} does."
            Rollouts(registry).take(beaten.id, Step("withdrawn", cause))
            if registry.find(None).digest != version.digest:
                return "The candidate went live meanwhile, so the new model is not rolled out"
        schedule = Schedule(judge=judge, seconds=self.decide_within.total_seconds())
        has_shadow = measure_for(None, LAST_SHARE, version) in OF_RATINGS  # Only ratings judge one.
        share, asked = (None, None) if has_shadow else (FIRST_SHARE, judge)
        try:
            rollout = Rollouts(registry).start(number, share, asked, auto=True, schedule=schedule)
        except NeedrateError:
            if waiting := self._rollout_under_way():
                return waiting
            raise
        self._warn_if_unmonitored()
        how = "in shadow" if has_shadow else f"with {describe_share(share)}"
        return f"Rollout {rollout.id} of {registry.name}@{number} has started, {how}"

    def _own_versions(self) -> set[int]:
        return {change.version for change in self.registry.history() if change.cause == _PUBLISHED}

    def _prune(self) -> None:
        """Only its own versions, and none that the next rollbacks need."""
        own = self._own_versions()
        if deployment := self.registry.deployment():
            own.difference_update(deployment.earlier[-_ROLLBACKS_KEPT:])
        if deleted := self.registry.prune(self.keep, own):
            self.say(f"Deleted its old versions: {', '.join(map(str, deleted))}")

    def _warn_if_unmonitored(self) -> None:
        if not any(process.role == "monitor" for process in running(self.registry)):
            self.say("warning: no monitor is running, so the rollout can't go on; start one")


def _count_new(archived: Archived, folder: Folder, since: float, has_choices: bool) -> int:
    """What came after the latest version, and after the last training too."""
    rows = archived.ratings + archived.activity * has_choices
    unseen = Counter(row[CUSTOMER] for row in rows if time_ms(row) > since * 1000)
    if not has_choices:
        return min(unseen.total(), folder.state.untried)
    capped = sum(min(count, _MOST_NEW_OF_ONE) for count in unseen.values())
    return min(capped, folder.state.untried + folder.state.untried_activity)


def _check_whole(count: int, before: int | None, what: str) -> None:
    if before and 2 * count < before:
        raise NeedrateError(
            f"there are only {count:,} {what}, and the live version had {before:,}; check that the"
            " export is whole"
        )
