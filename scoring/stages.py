"""The stages that every message goes through: decode, identify, enrich and answer."""

import dataclasses
import time
from collections import Counter
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from needrate.events.decoding.decoder import ProfileDecoder
from needrate.events.decoding.mapping import with_columns
from needrate.events.decoding.paths import read_key
from needrate.events.encoder import Answers, as_events
from needrate.events.ids import NO_CUSTOMER, customer_text, id_text, key_text
from needrate.events.placements import CLOSED
from needrate.events.types import EnrichedEvent, Rejection, to_json
from needrate.recommend.activity import Activity, unix_seconds
from needrate.recommend.catalogue import Catalogue, id_of
from needrate.recommend.query import InvalidQuery, Options
from needrate.recommend.recommender import MAY_BE_INVALID
from needrate.rollout.assignment import Arm, arms

from .batch import SHORT_DIGEST, Batch, Deployed, Found, Message
from .remembered import Remembered, fill_in
from .rotation import WithShowings, passed_over, rotates

_NOT_FOUND = Remembered()
_NOBODY = Rejection(
    "InvalidEvent",
    'the event has no `customer_id` and no `profile`; for an unknown visitor, send {"profile": {}}',
)


def decode(batch: Batch, decoder: ProfileDecoder) -> None:
    """From each message's bytes to its event, or to a rejection."""
    messages = batch.accepted()
    key_ids = []
    if paths := decoder.mapping.key_paths:
        key_ids = [read_key(paths, message.key, message.headers) for message in messages]
        for message, ids in zip(messages, key_ids, strict=True):
            message.key_misfits = bool(message.key) and not ids
    contents = [message.content for message in messages]
    events = decoder.decode_all(contents, key_ids)
    for at, names in decoder.misspelt(contents, events).items():
        messages[at].misspelt = names
    for message, event in zip(messages, events, strict=True):
        if type(event) is Rejection:
            message.rejection = event
        else:
            message.event = event


def identify(batch: Batch, text_keys: bool) -> None:
    """Gives each event its ids, and reads its activity.

    With `text_keys`, the key as it stands is the id of a customer who has no other.
    """
    for message in batch.accepted():
        event = message.event
        if type(event.profile) is list:  # Only an empty one is let in, for an empty object.
            event.profile = {}
        if type(event.history) is list:
            event.history = {}
        if type(event.event_id) is not str or not event.event_id:
            event.event_id = id_text(event.event_id) or message.origin
        if type(event.customer_id) is not str:
            event.customer_id = id_text(event.customer_id)
        elif "." in event.customer_id:
            event.customer_id = customer_text(event.customer_id)
        if event.customer_id in NO_CUSTOMER:
            event.customer_id = key_text(message.key) if text_keys else None
        if type(event.activity) is list:
            _read_activity(message, batch.deployed)


def wanted(batch: Batch) -> list[str]:
    """The customers to recall. An event's arm follows from that, and its placement from its arm.

    So the placement of either arm may rotate.
    """
    events = [message.event for message in batch.accepted() if message.event.customer_id]
    placements = [batch.deployed.serving(arm).placements for arm in ("live", "candidate")]
    rotated = {
        event.customer_id
        for event in events
        if event.placement
        if rotates(event) or any(event.placement in each.rotating for each in placements)
    }
    return [*{event.customer_id for event in events} - rotated, *map(WithShowings, rotated)]


def enrich(batch: Batch, options: Options, found: Found | None, is_stale: bool = False) -> None:
    """Adds what an event does not say: its stored customer, its arm and its cost.

    If the catalogue `is_stale`, every answer is degraded.
    """
    if found is not None:
        for message in batch.accepted():
            remembered = found.get(customer := message.event.customer_id, _NOT_FOUND)
            message.degraded = is_stale or (remembered is _NOT_FOUND and bool(customer))
            message.arm_id = remembered.arm_id
    _enrol(batch)
    serving = batch.deployed.serving
    for message in batch.accepted():
        if message.event.placement is not None:
            _place(message, serving(message.arm))
    if found is not None:
        _remember(batch, found)
    for message in batch.accepted():
        if any(MAY_BE_INVALID(message.event)):
            message.rejection = _invalid(message, serving(message.arm))
    messages, rollout = batch.accepted(), batch.deployed.rollout
    if rollout and rollout.share is None:
        _add_shadows(messages, serving("shadow"))
    if len(batch.messages) > 1:
        _add_costs(messages, batch.deployed, options)


def _add_costs(messages: list[Message], deployed: Deployed, options: Options) -> None:
    events = [message.event for message in messages]
    for message, cost in zip(
        messages, deployed.model.recommender.seconds(events, options), strict=True
    ):
        message.seconds = cost
    if rollout := deployed.rollout:
        tried = [message for message in messages if message.shadow or message.arm == "candidate"]
        costs = rollout.candidate.model.recommender.seconds([each.event for each in tried], options)
        for message, cost in zip(tried, costs, strict=True):
            message.seconds += cost


def _read_activity(message: Message, deployed: Deployed) -> None:
    means = deployed.model.document.log_columns.kind_means
    try:
        message.event.activity = Activity.of(message.event.activity, means)
    except InvalidQuery as error:
        message.rejection = Rejection("InvalidEvent", str(error))


def _seconds_of(message: Message) -> float:
    return unix_seconds(max(message.timestamp, 0)) or time.time()


def _place(message: Message, deployed: Deployed) -> None:
    try:
        message.is_closed = not deployed.placements.apply(message.event, _seconds_of(message))
    except InvalidQuery as error:
        message.rejection = Rejection("InvalidEvent", str(error))


def _remember(batch: Batch, found: Found) -> None:
    products, ratings = batch.deployed.model.catalogue.lookup, batch.deployed.model.document.ratings
    has_scale = bool(ratings.labels) and not ratings.of_returns
    for message in batch.accepted():
        event = message.event
        is_empty = event.profile is event.history is event.activity is None
        names_list = event.list_kind or event.anchors or event.placement
        if is_empty and not (event.customer_id or names_list):
            message.rejection = _NOBODY
        remembered = found.get(event.customer_id, _NOT_FOUND)
        if remembered.showings and rotates(event):
            shown = remembered.showings, remembered.activity, products
            counts = passed_over(event, _seconds_of(message), *shown)
            event.passed_over = {**counts, **(event.passed_over or {})}
        fill_in(event, remembered, products, has_scale)


def _invalid(message: Message, deployed: Deployed) -> Rejection | None:
    try:
        deployed.model.recommender.check(event := message.event)
    except InvalidQuery as error:
        is_tried = message.arm in ("candidate", "shadow")
        whose = f"for the candidate, version {deployed.version}, " * is_tried
        if event.placement:
            whose += f'with the placement "{event.placement}", '
        return Rejection("InvalidEvent", f"{whose}{error}")
    return None


def _enrol(batch: Batch) -> None:
    """A degraded answer would say nothing about any model, so it is in no test."""
    rollout, holdout = batch.deployed.rollout, batch.deployed.holdout
    if not (rollout or holdout):
        return
    messages = [message for message in batch.accepted() if not message.degraded]
    customers = [message.arm_id or message.event.customer_id for message in messages]
    if rollout:
        for message, arm in zip(
            messages, arms(rollout.seed, rollout.share, customers), strict=True
        ):
            message.arm = arm
    if holdout and batch.deployed.model.document.choices:
        for message, arm in zip(
            messages, arms(holdout.seed, holdout.share, customers), strict=True
        ):
            message.holdout = "" if arm == "live" else holdout.id
            if arm == "control":
                message.arm = "holdout"
            elif message.holdout and rollout and rollout.baseline:  # They must not get one too.
                message.arm = "live"


def _add_shadows(messages: list[Message], candidate: Deployed) -> None:
    for message in messages:
        if message.arm == "control":
            message.shadow = twin = replace(message, arm="shadow", holdout="", shadow=None)
            if any(MAY_BE_INVALID(message.event)):
                twin.rejection = _invalid(twin, candidate)


def answer(batch: Batch, options: Options) -> Answers:
    """Gives each message its prediction event."""
    messages, model = batch.messages, batch.deployed.model
    events = [message.event for message in messages]
    nows = None
    if model.document.choices:
        nows = np.array([unix_seconds(max(each.timestamp, 0)) or np.nan for each in messages])
    if baseline := batch.deployed.baseline:
        options = dataclasses.replace(options, baseline=baseline)
    answers = model.answer(events, options, nows)
    arms_served = [message.arm for message in messages]
    by_arm = {arm: _source(batch.deployed, arm) for arm in set(arms_served)}
    sources = list(map(by_arm.__getitem__, arms_served))
    for at in answers.ranked:
        sources[at] += b',"list":%b' % to_json(events[at].list_kind or "for_you")
    for at, message in enumerate(messages):
        if message.holdout:
            sources[at] += b',"holdout":%b' % to_json(message.holdout)
        if message.event.placement:
            sources[at] += _placed(message.event, batch.deployed)
        if message.is_closed:
            answers.ignored[at] = Counter([CLOSED])
    degraded = [message.degraded for message in messages]
    misspelt = {at: message.misspelt for at, message in enumerate(messages) if message.misspelt}
    outputs = as_events(answers, events, sources, degraded, misspelt)
    for message, output in zip(messages, outputs, strict=True):
        message.output = output
    return answers


def _source(deployed: Deployed, arm: Arm) -> bytes:
    """The fields that say who answered."""
    is_enrolled = arm not in ("live", "holdout")
    fields = {
        "model": deployed.name,
        "version": deployed.version,
        "digest": deployed.model.digest[:SHORT_DIGEST],
        "arm": arm,
        "rollout": deployed.rollout.id if deployed.rollout and is_enrolled else None,
    }
    if deployed.baseline:
        fields["baseline"] = deployed.baseline
    return b"," + to_json(fields)[1:-1]


def _placed(event: Any, deployed: Deployed) -> bytes:
    fields: dict[str, object] = {"placement": event.placement}
    if version := deployed.placements.version:
        fields["rules_version"] = version
    if rotates(event) and not event.offset and event.product is None:
        fields["rotates"] = True
    return b"," + to_json(fields)[1:-1]


def write_enriched(batch: Batch, answers: Answers) -> None:
    """The attributes that each event was scored with, for `collect` to find later."""
    catalogue, explored = batch.deployed.model.catalogue, answers.explored
    row = catalogue.row
    shown = list(zip(answers.names(catalogue), map(row, answers.products.tolist()), strict=True))
    starts = answers.queries.searchsorted(np.arange(len(batch.messages) + 1)).tolist()
    for message, (start, end) in zip(batch.messages, pairwise(starts), strict=True):
        if not (event := message.event).customer_id:
            continue
        products = {name: cells for name, cells in shown[start:end] if name}
        if event.products:
            _add_offers(products, event.products, catalogue)
        is_ranking = event.product is None and event.products is None
        context = getattr(event, "copied", UNSET)
        enriched = EnrichedEvent(event.customer_id, event.profile, products, is_ranking, context)
        if explored is not None and not event.product and 0 < len(products) == end - start:
            assert answers.propensities is not None
            chances = answers.propensities[start:end].tolist()
            enriched.propensities = dict(zip(products, chances, strict=True))
            enriched.explored = next(iter(products)) if explored[start] else UNSET
        message.enriched = to_json(enriched)


def _add_offers(shown: dict[str, Any], products: list[object], catalogue: Catalogue) -> None:
    for offer in products:
        if (
            isinstance(offer, dict)
            and (name := catalogue.spelling(id_of(offer, catalogue.column))) in shown
        ):
            shown[name] = with_columns(shown[name], offer)
