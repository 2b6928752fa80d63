"""Keeps each customer's journal in Redis, and adds what it changes to the days' figures."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from needrate.events.interactions import TRADES, Interaction
from needrate.events.logins import Login
from needrate.events.types import to_json
from needrate.registry.registry import Registry
from needrate.rollout.attribution import exact_key
from needrate.rollout.journal import DAY_MS, Deed, Figures, Journal, Shown, code_of
from needrate.store.customers import CustomerStore
from needrate.stream.interaction_reader import is_void
from needrate.stream.kafka.fetched import visit_ms

from .answers import Answer, Decoded
from .earnings import KEPT_DAYS, SHOWN_DAYS, field_of
from .identities import Identities
from .tally import Snapshot, Tally, Update

_SUBJECT = "journals"
_KINDS = frozenset({"view", "cart", *TRADES})

_decode = msgspec.json.Decoder(Journal).decode


class Derived(NamedTuple):
    """What only a customer's journal can tell the tests that they are in."""

    clicks: dict[tuple[str, str], int]
    """By a test's id and arm, the time of a list there that they clicked on."""
    refunds: Mapping[tuple[int, int], int]


class _Entry(msgspec.Struct, gc=False):
    offset_field: str
    offset: int
    made_ms: int
    """As its record gives it, and 0 if that is unknown."""
    what: Shown | Deed


class Journals:
    """A record counts only if its offset is new, and the offsets move with the figures."""

    def __init__(
        self, registry: Registry, store: CustomerStore | None, window_ms: int, most_visitors: int
    ) -> None:
        self._keys, self._store = registry.keys, store
        self._tally = Tally(registry, registry.keys.journals, registry.keys.journal_offsets)
        self._window_ms, self._most_visitors = window_ms, most_visitors

    def add(
        self, decoded: Decoded, family: Callable[[str], str], staying: set[str], now: int
    ) -> dict[str, Derived]:
        """Gives what follows for all these records' customers, also if the records are not new."""
        entries, logins = defaultdict[str, list[_Entry]](list), list[tuple[str, Login]]()
        for name, entry in _lists(decoded, family, now):
            entries[name].append(entry)
        for fetched, readings in decoded.feedback:
            for offset, read in readings:
                if isinstance(read, Login):
                    logins.append((fetched.offset_field, read))
                elif isinstance(read, Interaction) and read.kind in _KINDS:
                    deed = _deed(read, family, now)
                    entries[read.customer].append(
                        _Entry(fetched.offset_field, offset, read.time, deed)
                    )
        while entries or logins:
            identities = (
                Identities.read(self._store, entries, logins) if self._store else Identities()
            )
            owned = _by_owner(entries, identities)
            guests = (
                name for _, each in identities.logins for name in (each.customer, each.cookie)
            )
            snapshot = self._tally.read(list({*owned, *guests}))
            if snapshot.scope_id != _SUBJECT:
                self._tally.adopt(_SUBJECT)
                continue
            update, derived = self._update(decoded, owned, identities, snapshot, now)
            update.staying |= staying
            if self._tally.write(_SUBJECT, update):
                return derived
        return {}

    def _update(
        self,
        decoded: Decoded,
        owned: dict[str, list[_Entry]],
        identities: Identities,
        snapshot: Snapshot,
        now: int,
    ) -> tuple[Update, dict[str, Derived]]:
        seen = snapshot.outcomes
        watermark = max(snapshot.counts["watermark"], min(decoded.fetches[-1].progress_ms, now))
        update = Update(watermark - self._window_ms, snapshot.counts["forgets"])
        update.maxima["watermark"], update.most_visitors = watermark, self._most_visitors
        for fetched in decoded.fetches:
            name = fetched.offset_field
            update.seen[name] = seen[name]
            update.outcomes[name] = max(fetched.offsets.stop - seen[name], 0)
        journals = {
            name: _decode(old) if old else Journal() for name, old in snapshot.records.items()
        }
        new = {
            name: [
                entry.what
                for entry in entries
                if entry.offset >= seen[entry.offset_field]
                and not is_void(entry.made_ms, snapshot.forgotten_ms.get(name), now)
            ]
            for name, entries in owned.items()
        }
        changed = {name for name, added in new.items() if added}
        merges = [login for field, login in identities.logins if login.offset >= seen[field]]
        changed.update(name for login in merges for name in (login.customer, login.cookie))
        figures, shown = Figures(), Counter[tuple[int, str]]()
        for name in changed:
            figures.subtract(journals[name].figures())
        for login in merges:
            is_one_record = identities.arm_id(login.customer) == login.cookie
            journals[login.customer].absorb(journals[login.cookie], is_one_record)
            journals[login.cookie] = Journal()
        for name in changed:
            for what in new.get(name, ()):
                if isinstance(what, Deed):
                    journals[name].deeds.append(what)
                elif not name or journals[name].show(what):
                    figures[day := what.time // DAY_MS, what.placement, what.arm, "lists"] += 1
                    figures[day, "", "", "anonymous_lists"] += not name
                    figures[day, "", "", "baseline_lists"] += what.is_baseline
                    shown.update((day, each) for each in what.products if not what.is_baseline)
            figures.update(journals[name].figures())
        derived = {
            name: Derived(
                {test: each.time for each in journal.clicked() for test in each.tests},
                journal.unstated_refunds(),
            )
            for name, journal in journals.items()
        }
        for name in changed - {""}:
            _keep(update, name, snapshot.records[name], journals[name])
        for (day, *names), amount in figures.items():
            update.add(self._keys.earnings(day), KEPT_DAYS, field_of(*names), amount)
        for (day, product), count in shown.items():
            update.add(self._keys.shown(day), SHOWN_DAYS, product, count)
        return update, derived


def _keep(update: Update, name: str, old: str, journal: Journal) -> None:
    journal.trim(update.horizon_ms)
    times = [each.time for each in journal.lists] + [each.time for each in journal.deeds]
    if times or old:
        new = to_json(journal).decode() if times else ""
        update.records.append((name, old, new, str(max(times, default=0))))
    if times and not old:
        update.newcomers[name] = min(times)
    if any(deed.kind in TRADES for deed in journal.deeds):
        update.staying.add(name)


def _by_owner(entries: dict[str, list[_Entry]], identities: Identities) -> dict[str, list[_Entry]]:
    owned = defaultdict[str, list[_Entry]](list)
    for name, some in entries.items():
        for entry in some:
            owned[owner := identities.owner(name, entry.what.time)].append(entry)
            if (
                isinstance(shown := entry.what, Shown)
                and identities.counted_as(name, shown.time) != owner
            ):
                shown.tests = []  # A test knows this device as a customer of its own.
    return owned


def _lists(
    decoded: Decoded, family: Callable[[str], str], now: int
) -> Iterator[tuple[str, _Entry]]:
    """Each after its customer, who is "" for a visit with no id."""
    for fetched, answers in decoded.answers:
        for record, answer in answers:
            if answer.list_kind and answer.predictions and answer.arm != "shadow":
                shown = _shown(record, answer, family, now)
                entry = _Entry(fetched.offset_field, record.offset, visit_ms(record), shown)
                yield answer.customer_id or "", entry


def _shown(record: Any, answer: Answer, family: Callable[[str], str], now: int) -> Shown:
    tests = {answer.rollout: answer.arm, answer.holdout: answer.holdout_arm}
    return Shown(
        time=min(visit_ms(record) or record.timestamp, now),
        offset=record.offset,
        id=code_of(answer.event_id),
        placement=answer.placement or answer.list_kind or "",
        arm=answer.arm,
        products=list(
            {exact_key(family(p.product)): None for p in answer.predictions if p.product}
        ),
        tests=[(test, arm) for test, arm in tests.items() if test],
        is_baseline=bool(answer.baseline),
    )


def _deed(done: Interaction, family: Callable[[str], str], now: int) -> Deed:
    product = done.product and exact_key(family(done.product))
    time, named = min(done.time or now, now), code_of(done.list_id)
    deed = Deed(time, done.offset, done.kind, product, named, done.fingerprint)
    if done.kind in TRADES:
        deed.order = code_of(done.order or done.event_id or f"{done.time}:{done.offset}")
        deed.value = done.value
    return deed
