"""What `retrain` has collected, without forgotten customers and old views."""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from operator import itemgetter

import numpy as np

from needrate.events.interactions import Interaction
from needrate.models import Model
from needrate.store.customers import CustomerStore
from needrate.store.links import owner_at
from needrate.stream.kafka.scanning import Bookmark
from needrate.trainer.dataset.floods import busy_among, flood_limit

from .collector import Collector
from .folder import Folder
from .rows import FINGERPRINT, InteractionColumns, Row, time_text

# The folder has names of its own for these, which stay the same whatever a model calls them.
CUSTOMER, TIME, PROFILE = "needrate.customer", "needrate.time", "profile."
ACTIVITY = InteractionColumns(
    CUSTOMER, TIME, "product", "rating", "value", "event_id", "kind", "order"
)
BROWSING_KEPT = timedelta(days=90)
MOST_BROWSING = 2_000_000
MOST_BROWSING_OF_ONE = 500

_BROWSING = "view", "cart"
_USUAL_RATINGS = 20


@dataclass(frozen=True)
class Archived:
    """Each the oldest first."""

    ratings: list[Row]
    activity: list[Row]


class Archive:
    def __init__(self, folder: Folder, store: CustomerStore, say: Callable[[str], None]) -> None:
        self._folder, self._store, self._say = folder, store, say

    def collect(self, collector: Collector, live: Model) -> None:
        folder = self._folder
        known = {
            row[FINGERPRINT]
            for read in (folder.rows, folder.purchases)
            for row in read(list)[0]
            if FINGERPRINT in row
        }
        bookmark = Bookmark(dict(folder.state.offsets))
        collected = asyncio.run(collector.collect(None, bookmark, known))
        columns = InteractionColumns.of(live.document)
        names = {columns.customer: CUSTOMER, columns.time: TIME}
        rows = [{names.get(n, n): cell for n, cell in row.items()} for row in collected.rows]
        for warning in bookmark.warnings:
            self._say(f"warning: {warning}; run this more often, or keep that topic for longer")
        rows = [row for row in rows if CUSTOMER in row]
        purchases, browsing = list[Row](), list[Row]()
        for done, profile in collected.activity:
            (browsing if done.kind in _BROWSING else purchases).append(_row(done, profile))
        folder.add(rows, bookmark.offsets, purchases, browsing)
        if live.document.ratings.column:
            self._say(f"New ratings collected: {len(rows):,}")
        for kind, new in ("purchases", purchases), ("views and carts", browsing):
            if new:
                self._say(f"New {kind} collected: {len(new):,}")
        for line in (
            *collected.remarks("Events" if live.document.choices else "Ratings"),
            *collector.check.findings(),
        ):
            self._say(line)

    def read(self) -> Archived:
        """What a cookie did is its customer's, if it has logged in."""
        ratings, deleted = self._folder.rows(self._not_forgotten)
        purchases, deleted_purchases = self._folder.purchases(self._not_forgotten)
        for kind, count in ("ratings", deleted), ("purchases", deleted_purchases):
            if count:
                self._say(f"Deleted the {kind} of customers who were forgotten: {count:,}")
        activity = purchases + self._browsing()
        links = self._store.links.read({row[CUSTOMER] for row in ratings + activity})
        for row in ratings + activity if links else ():
            row[CUSTOMER] = owner_at(row[CUSTOMER], links.get(row[CUSTOMER]), time_ms(row))
        ratings, activity = (sorted(rows, key=itemgetter(TIME)) for rows in (ratings, activity))
        return Archived(self._without_floods(ratings), activity)

    def _browsing(self) -> list[Row]:
        oldest = time_text(int((datetime.now(UTC) - BROWSING_KEPT).timestamp() * 1000))
        kept, room = Counter[str](), MOST_BROWSING

        def sift(rows: list[Row]) -> list[Row]:
            nonlocal room
            latest_first = []
            for row in reversed(self._not_forgotten(rows)):
                if room and row[TIME] >= oldest and kept[row[CUSTOMER]] < MOST_BROWSING_OF_ONE:
                    latest_first.append(row)
                    kept[row[CUSTOMER]] += 1
                    room -= 1
            return latest_first[::-1]

        return self._folder.browsing(sift)[0]

    def _not_forgotten(self, rows: list[Row]) -> list[Row]:
        marks = self._store.forgotten(list({row[CUSTOMER] for row in rows}))
        return [
            row for row in rows if row[CUSTOMER] not in marks or time_ms(row) > marks[row[CUSTOMER]]
        ]

    def _without_floods(self, ratings: list[Row]) -> list[Row]:
        """An id with far more ratings than the busiest customers keeps its latest few."""
        left = Counter(row[CUSTOMER] for row in ratings)
        limit = flood_limit(np.array([*left.values()]), busy_among(len(left)), _USUAL_RATINGS)
        floods = {name for name, count in left.items() if count > limit}
        kept = []
        for row in ratings:
            left[row[CUSTOMER]] -= 1
            if row[CUSTOMER] not in floods or left[row[CUSTOMER]] < _USUAL_RATINGS:
                kept.append(row)
        if floods:
            self._say(
                f"Ids with far more ratings than others count for only their latest"
                f" {_USUAL_RATINGS}: {len(floods):,}, which leaves out {len(ratings) - len(kept):,}"
            )
        return kept


def time_ms(row: Row) -> int:
    return round(datetime.fromisoformat(row[TIME]).timestamp() * 1000)


def _row(done: Interaction, profile: Row) -> Row:
    cells = ACTIVITY.cells(done) | {PROFILE + name: cell for name, cell in profile.items()}
    return {name: cell for name, cell in cells.items() if cell}
