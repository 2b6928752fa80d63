"""From fetched predictions and ratings to an update of the counts in Redis."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress, groupby
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from needrate.events.decoding.interaction_decoder import IGNORED_KIND, Reading
from needrate.events.decoding.mapping import SKIPPED
from needrate.events.interactions import TRADES, Interaction, total_value
from needrate.events.logins import Login
from needrate.events.types import Rejection, to_json
from needrate.rollout.assignment import arms
from needrate.rollout.attribution import DEGRADED, Served, key_of
from needrate.rollout.counts import UNIT
from needrate.rollout.customer_record import Bought, Customer, Rated
from needrate.stream.interaction_reader import NOT_A_RATING, Readings, is_void
from needrate.stream.kafka.fetched import Gap, visit_ms
from needrate.stream.kafka.producer import now_ms

from .answers import Answer, Decoded, Fetched
from .identities import Identities
from .journals import Derived
from .scope import Scope
from .tally import Snapshot, Update

_NO_TIME = 10**13
"""Later than any visit."""


class _Click(Struct, gc=False):
    arm: str


_Timed = tuple[int, Answer | Interaction | _Click | Bought, Any]
"""An event after its time, and before an answer's record or another event's time as given."""

_decode_customer = msgspec.json.Decoder(Customer).decode


class FetchedEvents:
    """What some fetches add to one scope, grouped by customer."""

    def __init__(
        self,
        scope: Scope,
        decoded: Decoded,
        derived: Mapping[str, Derived],
        satisfied: Iterable[str],
    ) -> None:
        self._scope, self._fetches = scope, decoded.fetches
        self._satisfied = set(map(key_of, satisfied))
        self.rejections: list[tuple[str, Rejection]] = list(decoded.unreadable)
        self.usable = 0
        """Ratings, orders, views and the like."""
        self.early = 0
        """New ratings that join nothing, since their product was served only afterwards."""
        self.by_customer: dict[str, list[_Timed]] = defaultdict(list)
        self.sent: dict[str, int] = {}
        """By fingerprint, the earliest time of each rating and purchase that has an id."""
        self.logins: list[tuple[str, Login]] = []
        """Each after its partition's offset field."""
        self._identities = Identities()
        self._offsets: dict[tuple[str, str], list[int]] = defaultdict(list)
        """By partition's offset field and by counter, the offsets of the records to count."""
        self._outcomes: list[tuple[str, int, Interaction | Counter[str]]] = []
        """Each record of the feedback topic, after its partition's offset field and its offset."""
        self._ends: dict[str, int] = {}
        self._active: set[str] = set()
        """All who rated or bought."""
        for fetched, answers in decoded.answers:
            self._add_answers(fetched, answers)
        for fetched, readings in decoded.feedback:
            self._ends[fetched.offset_field] = fetched.offsets.stop
            self._add_feedback(fetched, readings)
        for customer, (clicks, refunds) in derived.items() if scope.is_test else ():
            for (test, arm), time in clicks.items():
                if test == scope.id:
                    self.by_customer[customer].append((time, _Click(arm), time))
            for (time, offset), amount in refunds.items():
                refund = Bought(time, offset, -amount / UNIT, f"refund {time} {offset}")
                self.by_customer[customer].append((time, refund, time))

    def follow(self, identities: Identities) -> None:
        """Gives the events of each cookie to the customer whom it has logged in as."""
        self._identities = identities
        for name in identities.links.keys() & self.by_customer.keys():
            for timed in self.by_customer.pop(name):
                self.by_customer[identities.counted_as(name, timed[0])].append(timed)
        self._active.update(filter(identities.arm_id, identities.links))

    @property
    def customers(self) -> list[str]:
        """Those whose records `update` needs."""
        logins = (login for _, login in self._identities.first_logins)
        return list({*self.by_customer, *chain(*((each.customer, each.cookie) for each in logins))})

    def update(self, snapshot: Snapshot, window_ms: int, now: int) -> Update:
        """Given the same events again, this changes nothing."""
        counted = snapshot.counts
        watermark = max(counted["watermark"], min(self._fetches[-1].progress_ms, now))
        update = Update(watermark - window_ms, counted["forgets"])
        update.maxima = {each.offset_field: each.offsets.stop for each in self._fetches}
        update.maxima["watermark"] = watermark
        update.staying |= self._active
        for (field, name), offsets in self._offsets.items():
            update.additions[name] += sum(map(counted[field].__le__, offsets))

        known = snapshot.first_sent
        first_sent = {name: min(time, known.get(name, time)) for name, time in self.sent.items()}
        expired_ms = counted["watermark"] - window_ms
        void = {
            id(event)
            for customer_id, forgotten_ms in snapshot.forgotten_ms.items()
            for _, event, made in self.by_customer.get(customer_id, ())
            if is_void(made if isinstance(made, int) else visit_ms(made), forgotten_ms, now)
        }
        if counted["visitors dropped"]:  # They have no record to show that they were counted.
            void |= self._read_before(counted)
        new_ratings, satisfied = dict[str, list[tuple[str, Rated]]](), self._satisfied
        if not self._scope.is_holdout:  # The other scope says what became of each record.
            new_ratings = self._account(snapshot, update, expired_ms, void)
        arm_ids = [self._identities.arm_id(name) or name for name in new_ratings]
        outside = set(compress(new_ratings, self._scope.leaves_out(arm_ids)))
        enrolled: list[str] = []  # Most have rated nothing, and are quicker counted together.
        guests, other_arms = self._guests(snapshot), self._other_arms()
        for customer_id in self.by_customer.keys() | guests.keys():
            old, events = snapshot.records[customer_id], self.by_customer.get(customer_id, ())
            customer = _decode_customer(old) if old else Customer(exact_ids=True)
            if old:
                update.additions.subtract(customer.counts(satisfied, window_ms))
            usable = [
                timed for timed in events if timed[0] >= expired_ms and id(timed[1]) not in void
            ]
            if login := guests.get(customer_id):
                guest = _decode_customer(as_guest := snapshot.records[login.cookie])
                update.additions.subtract(guest.counts(satisfied, window_ms))
                update.records.append((login.cookie, as_guest, "", "0"))
                customer.absorb(guest)
            first_visit_ms, latest_ms = _record(customer, usable, first_sent, self._scope)
            if login:  # Every rating that waits may now have its prediction.
                first_visit_ms, latest_ms = 0, max(latest_ms, login.time or now)
            for arm in other_arms.get(customer_id, ()):
                customer.served.pop(arm, None)
            if customer.unjoined or customer_id in new_ratings:
                ratings = new_ratings.get(customer_id, [])
                update.outcomes.update(
                    customer.account(ratings, first_visit_ms, window_ms, customer_id in outside)
                )
                self.early += customer.served_later([rated for _, rated in ratings])
            if customer.ratings or customer.purchases or customer.clicked:
                update.additions.update(customer.counts(satisfied, window_ms))
            else:
                enrolled += customer.served
            if latest_ms >= 0:
                new = to_json(customer).decode()
                update.records.append((customer_id, old, new, str(min(latest_ms, now))))
                if not old:
                    update.newcomers[customer_id] = int(min(first_visit_ms, latest_ms, now))
        update.additions.update(f"{arm}:customers" for arm in enrolled if arm != DEGRADED)
        return update

    def _guests(self, snapshot: Snapshot) -> dict[str, Login]:
        """By customer, the new logins whose cookies have a record, which becomes the customer's.

        A cookie that has events of its own is shared by now, so its record is not one person's.
        """
        return {
            login.customer: login
            for field, login in self._identities.first_logins
            if login.offset >= snapshot.counts[field]
            and snapshot.records[login.cookie]
            and login.cookie not in self.by_customer
        }

    def _other_arms(self) -> dict[str, set[str]]:
        """By customer who has logged in. A page that outran their login may be in one of these."""
        scope, identities = self._scope, self._identities
        customers = list(filter(identities.arm_id, identities.links)) if scope.share else []
        theirs = arms(scope.seed, scope.share, list(map(identities.arm_id, customers)))
        return {
            customer: scope.digests.keys() - {arm}
            for customer, arm in zip(customers, theirs, strict=True)
        }

    def _read_before(self, counted: Mapping[str, int]) -> set[int]:
        """The ids of the prediction events that the counts already hold."""
        records = {
            id(record)
            for fetched in self._fetches
            if fetched.offsets.start < (end := counted[fetched.offset_field])
            for record in fetched.records
            if record.offset < end
        }
        timed = chain.from_iterable(self.by_customer.values() if records else ())
        return {id(event) for _, event, record in timed if id(record) in records}

    def _account(
        self, snapshot: Snapshot, update: Update, expired_ms: int, void: set[int]
    ) -> dict[str, list[tuple[str, Rated]]]:
        """Counts what needs no customer's record. Gives the other new ratings, by customer."""
        seen, new = snapshot.outcomes, defaultdict(list)
        known = set(snapshot.first_sent)
        update.sent = [(name, str(time), name not in known) for name, time in self.sent.items()]
        for name, end in self._ends.items():
            update.seen[name], update.outcomes[name] = seen[name], max(end - seen[name], 0)
        for name, offset, event in self._outcomes:
            if offset < seen[name]:
                continue
            if isinstance(event, Counter):
                update.outcomes.update(event)
                continue
            if (fingerprint := event.fingerprint) in known:
                update.outcomes["repeated"] += 1
                continue
            if fingerprint:
                known.add(fingerprint)
            if event.kind in TRADES:
                update.outcomes["purchases"] += 1
            elif event.time < expired_ms:
                update.outcomes["too late"] += 1
            elif id(event) in void:
                update.outcomes["no prediction"] += 1
            else:
                customer = self._identities.counted_as(event.customer, event.time)
                new[customer].append((event.product, _rated(event)))
        return new

    def _add_feedback(self, fetched: Fetched, readings: Readings) -> None:
        name = fetched.offset_field
        for gap in fetched.records:
            if isinstance(gap, Gap):
                self._outcomes.append((name, gap.offset, Counter(lost=gap.lost)))
        for offset, event in _by_order(readings):
            if isinstance(event, Rejection):
                outcome = (
                    "skipped" if event in (SKIPPED, NOT_A_RATING, IGNORED_KIND) else "malformed"
                )
                self._outcomes.append((name, offset, Counter([outcome])))
                self._offsets[name, outcome].append(offset)
                if outcome == "malformed":
                    self.rejections.append((fetched.origin(offset), event))
                continue
            self.usable += 1
            if isinstance(event, Login):
                self.logins.append((name, event))
                self._outcomes.append((name, offset, Counter(["skipped"])))
                continue
            if event.kind != "rating" and event.kind not in TRADES:
                self._outcomes.append((name, offset, Counter([f"{event.kind}s"])))
                continue
            self._active.add(event.customer)
            if not (made_ms := event.time):  # A replay must find a purchase under the same time.
                event = replace(event, time=now_ms() if event.kind == "rating" else _NO_TIME)
            self._outcomes.append((name, offset, event))
            if fingerprint := event.fingerprint:
                self.sent[fingerprint] = min(event.time, self.sent.get(fingerprint, event.time))
            if event.kind == "rating" or self._scope.is_test:
                self.by_customer[event.customer].append((event.time, event, made_ms))

    def _add_answers(self, fetched: Fetched, answers: Sequence[tuple[Any, Answer]]) -> None:
        scope, field = self._scope, fetched.offset_field
        events, anonymous = (self._offsets[field, name] for name in ("events", "anonymous"))
        answered = {arm: self._offsets[field, f"{arm}:events"] for arm in scope.digests}
        for record, answer in answers:
            time, offset, customer = record.timestamp, record.offset, answer.customer_id
            if answer.degraded:  # It counts for nothing, but a rating may be about it.
                if customer and answer.arm != "shadow":
                    self.by_customer[customer].append((time, answer, record))
                continue
            if answer.arm != "shadow" and time >= scope.since_ms:
                events.append(offset)
                if not customer:
                    anonymous.append(offset)
            if customer and (arm := scope.arm_of(answer)):
                answered[arm].append(offset)
                self.by_customer[customer].append((time, answer, record))


def _by_order(readings: Readings) -> Iterator[tuple[int, Reading | Login]]:
    """With each order as one purchase, whose value is that of all its lines."""
    for (offset, is_trade), group in groupby(readings, _order_of):
        if is_trade:
            lines = [read for _, read in group if isinstance(read, Interaction)]
            first = min(lines, key=attrgetter("product", "kind"))
            yield offset, replace(first, value=total_value(lines))
        else:
            yield from group


def _order_of(reading: tuple[int, Reading | Login]) -> tuple[int, bool]:
    return reading[0], reading[1].kind in TRADES


def _rated(rating: Interaction) -> Rated:
    return Rated(rating.time, rating.offset, key_of(rating.rating or ""))


def _record(
    customer: Customer, events: Iterable[_Timed], first_sent: Mapping[str, int], scope: Scope
) -> tuple[float, int]:
    """Adds events to a record. Gives the times of their first visit, and of the last of all."""
    first_visit_ms, latest_ms = math.inf, -1
    for time, event, record in events:
        if isinstance(event, Answer):
            first_visit_ms = min(first_visit_ms, time)
            _serve(customer, time, record.offset, event, scope)
        elif isinstance(event, _Click):
            if event.arm in customer.clicked:
                continue
            customer.click(event.arm)
        elif isinstance(event, Bought):
            if event in customer.purchases:
                continue
            customer.buy(event)
        elif time > first_sent.get(event.fingerprint, time):
            continue
        elif event.kind == "rating":
            customer.rate(event.product, _rated(event))
        else:
            customer.buy(
                Bought(time, event.offset, event.value or 0, event.fingerprint, event.kind)
            )
        latest_ms = max(latest_ms, time)
    customer.trim()
    return first_visit_ms, latest_ms


def _serve(customer: Customer, time: int, offset: int, answer: Answer, scope: Scope) -> None:
    arm = (not answer.degraded and scope.arm_of(answer)) or DEGRADED
    customer.served.setdefault(arm, {})  # Enrolled, even if no product was asked about.
    for shown in answer.predictions:
        served = Served(time, offset, shown.decision == "recommend", shown.probabilities)
        customer.serve(arm, shown.product or "", served)
