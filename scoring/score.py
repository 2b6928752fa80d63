"""From raw events and the deployed models to predictions or rejections."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import compress
from operator import not_
from typing import Any

from msgspec import Raw, Struct

from needrate.models import Model
from needrate.models.answers import DEFAULT_REASONS, Seen
from needrate.models.values import to_text
from needrate.rollout.assignment import arms

from .decoding import ProfileDecoder
from .events import PredictionEvent, Rejection
from .mapping import FieldMapping

SHORT_DIGEST = 12

Result = PredictionEvent[Raw] | Rejection


class RawEvent(Struct, gc=False):
    """An event as it arrived. `origin` and `key` stand in for the ids that it leaves out."""

    content: bytes
    place: str
    number: int
    key: bytes | None = None

    @property
    def origin(self) -> str:
        return f"{self.place}:{self.number}"


@dataclass(frozen=True)
class Deployed:
    """A model under the name and version that its predictions carry."""

    name: str
    version: int | None
    model: Model
    rollout: "RunningRollout | None" = None


@dataclass(frozen=True)
class RunningRollout:
    """A running rollout. With no `share`, its candidate runs in shadow."""

    id: str
    seed: str
    share: float | None
    candidate: Deployed


Observer = Callable[[Deployed, Seen], None]


class Scorer:
    """Gives one result an event, in order. A result never depends on the rest of the batch."""

    def __init__(
        self,
        reasons: int | None = DEFAULT_REASONS,
        mapping: FieldMapping | None = None,
        observe: Observer | None = None,
    ) -> None:
        self._reasons, self._mapping, self._observe = reasons, mapping or FieldMapping(), observe
        self._decoder = ProfileDecoder(self._mapping)

    def score(self, raw_events: Sequence[RawEvent], deployed: Deployed) -> list[Result]:
        try:
            return self._score(raw_events, deployed)
        except MemoryError:
            raise
        except Exception as error:
            # A bug that one event triggers must cost only that event: halve until it is alone.
            if len(raw_events) <= 1:
                return [Rejection("ScoringFailed", repr(error)[:500]) for _ in raw_events]
        middle = len(raw_events) // 2
        return self.score(raw_events[:middle], deployed) + self.score(raw_events[middle:], deployed)

    def shadow(
        self, raw_events: Sequence[RawEvent], results: Sequence[Result], deployed: Deployed
    ) -> list[Result | None]:
        """What a candidate in shadow, if any, says of each event that `results` enrolled."""
        trial = deployed.rollout
        if trial is None or trial.share is not None:
            return []
        enrolled = [getattr(result, "rollout", None) for result in results]
        unobserved = copy(self)
        unobserved._observe = None
        answers = unobserved.score(list(compress(raw_events, enrolled)), trial.candidate)
        for answer in answers:
            if isinstance(answer, PredictionEvent):
                answer.arm, answer.rollout = "shadow", trial.id
        in_turn = iter(answers)
        return [next(in_turn) if rollout else None for rollout in enrolled]

    def _score(self, raw_events: Sequence[RawEvent], deployed: Deployed) -> list[Result]:
        decoded = self._decoder.decode_all([raw.content for raw in raw_events])
        events: list[Any] = [event for event in decoded if not isinstance(event, Rejection)]
        if len(events) < len(decoded):
            raw_events = list(compress(raw_events, (type(e) is not Rejection for e in decoded)))
        for event, raw in zip(events, raw_events, strict=True):
            event.event_id = id_text(event.event_id) or raw.origin
            event.customer_id = id_text(event.customer_id) or key_text(raw.key)
        trial = deployed.rollout
        predictions = self._split(events, deployed, trial) if trial else self._ask(events, deployed)
        if self._mapping.copy:
            for prediction, event in zip(predictions, events, strict=True):
                prediction.context = event.context
        in_turn = iter(predictions)
        return [event if type(event) is Rejection else next(in_turn) for event in decoded]

    def _split(
        self, events: list[Any], live: Deployed, trial: RunningRollout
    ) -> list[PredictionEvent[Raw]]:
        chosen = arms(trial.seed, trial.share, [event.customer_id for event in events])
        tried = [arm == "candidate" for arm in chosen]
        of_live = iter(self._ask(list(compress(events, map(not_, tried))), live))
        of_candidate = iter(self._ask(list(compress(events, tried)), trial.candidate))
        predictions = [next(of_candidate if is_tried else of_live) for is_tried in tried]
        for prediction, arm in zip(predictions, chosen, strict=True):
            if arm != "live":
                prediction.arm, prediction.rollout = arm, trial.id
        return predictions

    def _ask(self, events: list[Any], deployed: Deployed) -> list[PredictionEvent[Raw]]:
        if not events:
            return []
        answers, seen = deployed.model.predictor.answer(events, self._reasons)
        if self._observe:
            self._observe(deployed, seen)
        name, version, digest = (
            deployed.name,
            deployed.version,
            deployed.model.digest[:SHORT_DIGEST],
        )
        return [
            PredictionEvent(
                event.event_id,
                event.customer_id,
                name,
                version,
                digest,
                "live",
                None,
                answer.unknown,
                answer.predictions,
            )
            for event, answer in zip(events, answers, strict=True)
        ]


def id_text(given: object) -> str:
    return given if isinstance(given, str) else to_text(given)


def key_text(key: bytes | None) -> str | None:
    try:
        return key.decode() if key else None
    except UnicodeDecodeError:
        return key.hex() if key else None
