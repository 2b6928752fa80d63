"""The profile that a customer had when they bought, for a model that learns from profiles."""

from bisect import bisect_right, insort
from collections.abc import Iterable
from operator import itemgetter

from needrate.events.decoding.mapping import FieldMapping
from needrate.events.interactions import Interaction
from needrate.models import Model
from needrate.rollout.attribution import CLOCK_SKEW_MS

from .rows import Row, RowWriter


class Profiles:
    def __init__(
        self, model: Model, mapping: FieldMapping, activity: Iterable[Interaction]
    ) -> None:
        self._columns = model.document.profile_columns if model.document.choices else []
        self._rows = RowWriter(model, mapping, None)
        buyers = (done.customer for done in activity if self._columns and done.kind == "purchase")
        self._visits: dict[str, list[tuple[int, Row]]] = {customer: [] for customer in buyers}

    def add(self, customer: str, time_ms: int, profile: object) -> None:
        if customer in self._visits:
            cells = self._rows.cells(profile, None)
            known = {name: cells[name] for name in self._columns if cells[name]}
            insort(self._visits[customer], (time_ms, known), key=itemgetter(0))

    def at(self, done: Interaction) -> Row:
        """As of their last visit before it."""
        visits = self._visits.get(done.customer, []) if done.kind == "purchase" else []
        earlier = bisect_right(visits, done.time + CLOCK_SKEW_MS, key=itemgetter(0))
        return visits[earlier - 1][1] if earlier else {}
