"""`POST /feedback` and `POST /identify`: what customers did, for a site with no Kafka client."""

from collections.abc import Callable
from typing import NamedTuple

from aiohttp import web

from needrate.events.decoding.interaction_decoder import (
    IGNORED_KIND,
    InteractionDecoder,
    Reading,
    raw_event,
)
from needrate.events.decoding.mapping import FieldMapping
from needrate.events.decoding.scale_watch import ScaleWatch
from needrate.events.ids import customer_text
from needrate.events.interactions import Interaction
from needrate.events.logins import IdentifyEvent
from needrate.events.types import Rejection, to_json
from needrate.scoring.batch import Deployed
from needrate.store.attribute_reader import LONGEST_ID
from needrate.stream.http.access import Refused
from needrate.stream.interaction_reader import labels_of, login_in

from .bodies import events_of, no_model, refused
from .metrics import Metrics
from .posting import SAFE_TO_RESEND, Accepted, PostedTopic
from .worker_settings import WorkerSettings

_UNMAPPED = FieldMapping()
_NO_CUSTOMER = Rejection(
    "NoCustomer", f"it needs a `customer_id`, of up to {LONGEST_ID:,} characters"
)
_UNSAFE_TO_RESEND = (
    "Kafka may or may not have these events. Give every purchase and view an `event_id`: one"
    " without it can't be told from a second one if it is sent again"
)


class _Posted(NamedTuple):
    customer: str
    readings: list[Reading]


class FeedbackRequests:
    def __init__(
        self, settings: WorkerSettings, metrics: Metrics, deployed: Callable[[], Deployed | None]
    ) -> None:
        self._topic = PostedTopic(settings, settings.topics.feedback_topic)
        self._metrics, self._deployed = metrics, deployed
        self._scale = ScaleWatch([])
        self._off_scale = metrics.health.troubles.new(
            "rejects", "Posted ratings fit the scale again"
        )

    async def take(self, request: web.Request) -> web.Response:
        try:
            contents, is_list = await events_of(request)
            events = self._checked(contents, is_list)
            await self._write(contents, events)
            ignored = sum(event.readings == [IGNORED_KIND] for event in events)
            response = Accepted(len(events), ignored).response()
        except Refused as error:
            response = error.response
        self._metrics.feedback.labels(response.status).inc()
        return response

    async def identify(self, request: web.Request) -> web.Response:
        """A login has its cookie's key, so it stays in order with that cookie's views."""
        try:
            contents, is_list = await events_of(request)
            events, keys = [], []
            for number, login in enumerate(map(login_in, contents)):
                if isinstance(login, Rejection):
                    raise refused(login, number, is_list)
                events.append(to_json(IdentifyEvent(login.customer, login.cookie)))
                keys.append(login.cookie)
            await self._topic.write(keys, events)
            response = Accepted(len(events)).response()
        except Refused as error:
            response = error.response
        self._metrics.feedback.labels(response.status).inc()
        return response

    async def close(self) -> None:
        await self._topic.close()

    def _checked(self, contents: list[bytes], is_list: bool) -> list[_Posted]:
        """One bad event refuses them all."""
        if (deployed := self._deployed()) is None:
            raise no_model()
        if (labels := labels_of(deployed.model.document.ratings)) != self._scale.labels:
            self._scale = ScaleWatch(labels)
        decoder = InteractionDecoder(labels, deployed.model.document.log_columns.kind_means)
        events = [_decoded(content, decoder) for content in contents]
        on_other_scale = self._watch_scale(events)
        for number, event in enumerate(events):
            if rejection := self._fault(event):
                raise refused(rejection, number, is_list)
        for number, rejection in sorted(on_other_scale.items()):
            raise refused(rejection, number, is_list)
        return events

    def _watch_scale(self, events: list[_Posted]) -> dict[int, Rejection]:
        """A refused stray never reaches Kafka, so only the worker can notice another scale."""
        ratings = {
            number: read
            for number, event in enumerate(events)
            for read in event.readings
            if isinstance(read, Interaction) and read.kind == "rating"
        }
        numbers, rejections = list(ratings), self._scale.see(list(ratings.values()))
        if self._scale.problem:
            self._off_scale.begin(self._scale.problem)
        else:
            self._off_scale.end()
        return {numbers[position]: rejection for position, rejection in rejections.items()}

    def _fault(self, event: _Posted) -> Rejection | None:
        for read in event.readings:
            checked = self._scale.checked(read) if isinstance(read, Interaction) else read
            if isinstance(checked, Rejection) and checked is not IGNORED_KIND:
                return checked
        return None if 0 < len(event.customer) <= LONGEST_ID else _NO_CUSTOMER

    async def _write(self, contents: list[bytes], events: list[_Posted]) -> None:
        is_safe = all(
            read.event_id or read.kind == "rating"
            for event in events
            for read in event.readings
            if isinstance(read, Interaction)
        )
        advice = SAFE_TO_RESEND if is_safe else _UNSAFE_TO_RESEND
        await self._topic.write([event.customer for event in events], contents, advice)


def _decoded(content: bytes, decoder: InteractionDecoder) -> _Posted:
    if isinstance(event := raw_event(content, _UNMAPPED), Rejection):
        return _Posted("", [event])
    customer = customer_text(event.customer_id) or ""
    return _Posted(customer, decoder.decode(event, customer))
