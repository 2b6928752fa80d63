"""From raw events and a deployed model to predictions or rejections."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec import Struct

from needrate.models import Model
from needrate.models.answers import DEFAULT_REASONS, Seen
from needrate.models.spelling import spell

from .events import PredictionEvent, ProfileEvent, Rejection, decode

SHORT_DIGEST = 12


class RawEvent(Struct, gc=False):
    """An event as it arrived. `origin` and `key` stand in for the ids that it leaves out."""

    content: bytes
    origin: str
    key: bytes | None = None


@dataclass(frozen=True)
class Deployed:
    """A model under the name and version that its predictions carry."""

    name: str
    version: int | None
    model: Model


Observer = Callable[[Deployed, Seen], None]


def score(
    raw_events: Sequence[RawEvent],
    deployed: Deployed,
    reasons: int | None = DEFAULT_REASONS,
    observe: Observer = lambda _deployed, _seen: None,
) -> list[PredictionEvent | Rejection]:
    """One result an event, in order. A result never depends on the rest of the batch."""
    try:
        return _score(raw_events, deployed, reasons, observe)
    except MemoryError:
        raise
    except Exception as error:
        # A bug that one event triggers must cost only that event, so halve until it stands alone.
        if len(raw_events) <= 1:
            return [Rejection("ScoringFailed", repr(error)[:500]) for _ in raw_events]
    middle = len(raw_events) // 2
    first, second = raw_events[:middle], raw_events[middle:]
    return score(first, deployed, reasons, observe) + score(second, deployed, reasons, observe)


def _score(
    raw_events: Sequence[RawEvent], deployed: Deployed, reasons: int | None, observe: Observer
) -> list[PredictionEvent | Rejection]:
    events = [decode(raw.content) for raw in raw_events]
    valid = [event for event in events if isinstance(event, ProfileEvent)]
    answered, seen = deployed.model.predictor.answer(valid, reasons)
    observe(deployed, seen)
    answers = iter(answered)
    digest = deployed.model.digest[:SHORT_DIGEST]
    results: list[PredictionEvent | Rejection] = []
    for raw, event in zip(raw_events, events, strict=True):
        if isinstance(event, Rejection):
            results.append(event)
            continue
        answer = next(answers)
        results.append(
            PredictionEvent(
                id_text(event.event_id) or raw.origin,
                id_text(event.customer_id) or _key_text(raw.key),
                deployed.name,
                deployed.version,
                digest,
                "live",
                None,
                answer.unknown,
                answer.predictions,
            )
        )
    return results


def id_text(given: object) -> str:
    return given if isinstance(given, str) else spell(given)


def _key_text(key: bytes | None) -> str | None:
    try:
        return key.decode() if key else None
    except UnicodeDecodeError:
        return key.hex() if key else None
