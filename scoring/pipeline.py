"""Takes messages through the stages, in slices that each take a short time."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from needrate.common.errors import NeedrateError
from needrate.common.ragged import slices
from needrate.events.decoding.decoder import ProfileDecoder
from needrate.events.decoding.mapping import FieldMapping
from needrate.events.decoding.shared_topic import SharedTopic
from needrate.events.encoder import Answers
from needrate.events.types import Rejection
from needrate.recommend.query import Options
from needrate.recommend.recommender import SLICE_SECONDS
from needrate.rollout.assignment import Arm

from .batch import Batch, Deployed, Message, Recall
from .remembered import Remembered
from .stages import answer, decode, enrich, write_enriched

_BYTE_SECONDS = 2e-8
_DEFAULTS = Options()

Observer = Callable[[Batch, Answers], None]


class StoreUnread(NeedrateError):
    """`recall` failed. No event is at fault, so those not yet yielded are to be tried again."""


class Pipeline:
    """Each message gets an output or a rejection, which never depends on the other messages."""

    def __init__(
        self,
        options: Options = _DEFAULTS,
        mapping: FieldMapping | None = None,
        observe: Observer | None = None,
        recall: Recall | None = None,
        may_degrade: bool = True,
        is_stale: Callable[[], bool] = lambda: False,
        shared: SharedTopic | None = None,
    ) -> None:
        """`observe` sees each batch that has been answered, but not a shadow's.

        An answer is degraded if `recall` leaves out its customer, or if the catalogue `is_stale`.
        """
        self._may_degrade, self._is_stale = may_degrade, is_stale
        self._options, self._observe, self._recall = options, observe, recall
        self._decoder = ProfileDecoder(
            mapping or FieldMapping(),
            needs_profile=not recall,
            is_plain=bool(options.explore),
            shared=shared,
        )

    def run(
        self,
        messages: list[Message],
        deployed: Deployed,
        budget: Callable[[], float] = lambda: SLICE_SECONDS,
    ) -> Iterator[list[Message]]:
        """Yields the messages in order, a finished slice at a time.

        Until a message is decoded, its size is all that tells its cost.
        """
        sizes = [len(message.content) * _BYTE_SECONDS for message in messages]
        for read in slices(messages, sizes, budget):
            _isolating_bugs(self._read, Batch(read, deployed))
            for part in slices(read, [message.seconds for message in read], budget):
                for batch in _by_model(Batch(part, deployed)):
                    _isolating_bugs(self._answer, batch)
                yield part

    def _read(self, batch: Batch) -> None:
        decode(batch, self._decoder)
        text_keys = not self._decoder.mapping.key_paths
        recall = self._recalled if self._recall else None
        enrich(batch, self._options, text_keys, recall, self._is_stale())
        if not self._may_degrade:
            for message in batch.accepted():
                if message.degraded:
                    message.rejection = _damaged(message.event.customer_id, batch.deployed.name)

    def _recalled(self, customers: Sequence[str]) -> Mapping[str, Remembered]:
        assert self._recall
        try:
            return self._recall(customers)
        except NeedrateError as error:
            raise StoreUnread(str(error)) from None

    def _answer(self, batch: Batch) -> None:
        answers = answer(batch, self._options)
        if batch.messages[0].arm == "shadow":
            return
        if self._recall or self._options.explore:
            write_enriched(batch, answers)
        if self._observe:
            self._observe(batch, answers)


def _damaged(customer: str, name: str) -> Rejection:
    return Rejection(
        "DamagedCustomer",
        f'the stored record of the customer "{customer:.200}" is damaged; `needrate load {name}`'
        f" their rows again, and then `needrate replay {name} --remember`",
    )


def _by_model(whole: Batch) -> list[Batch]:
    valid, live = whole.accepted(), whole.deployed
    if not (live.rollout or live.holdout):
        return [Batch(valid, live)] if valid else []
    is_usual = live.serving("control") is live
    shadows = [each.shadow for each in valid if each.shadow and not each.shadow.rejection]
    by_arm = defaultdict[Arm, list[Message]](list)
    for message in valid + shadows:
        by_arm["live" if is_usual and message.arm == "control" else message.arm].append(message)
    return [Batch(messages, live.serving(arm)) for arm, messages in by_arm.items()]


def _isolating_bugs(stages: Callable[[Batch], None], batch: Batch) -> None:
    """A bug that one event triggers must cost only that event: halve until it is alone."""
    messages = batch.messages
    try:
        return stages(batch)
    except (MemoryError, StoreUnread):
        raise
    except Exception as error:
        if len(messages) == 1:
            messages[0].rejection = Rejection("ScoringFailed", repr(error)[:500])
            return None
    middle = len(messages) // 2
    for half in messages[:middle], messages[middle:]:
        _isolating_bugs(stages, Batch(half, batch.deployed))
    return None
