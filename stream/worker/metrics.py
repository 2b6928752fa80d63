"""What a worker counts, for Prometheus. Counting is by the batch."""

import collections
import logging
import time
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
from prometheus_client import Histogram

from needrate.events.encoder import Answers
from needrate.events.types import Rejection
from needrate.models import Model
from needrate.scoring.batch import SHORT_DIGEST, Batch, Deployed, Message
from needrate.stream.health.probes import Health

from .drift import Drift

log = logging.getLogger(__name__)

_QUIET_SECONDS = 10
_ARMS = ("control", "candidate")
_BATCH_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_HTTP_BUCKETS = (*_BATCH_BUCKETS[:-2], 0.5, 1, 2.5, 5, 10)
_REJECTIONS = (
    "NotJson InvalidEvent EventTooLarge EventTooDeep PredictionTooLarge PredictionRefused"
    " UnreadableRecord ScoringFailed DamagedCustomer"
)


class Metrics:
    def __init__(self, model: str = "") -> None:
        self.health = health = Health("worker", model)
        counter, gauge, registry = health.counter, health.gauge, health.registry
        self.events = counter("events", "Events read, tombstones aside.")
        self.predictions = counter("predictions", "Prediction events made from the input topic.")
        self.skipped = counter("skipped_events", "Records that need no answer.", "cause")
        self.unread_keys = counter("unread_keys", "Keys that no key path of --field fits.")
        self.lost = counter("lost_events", "Offsets that retention deleted before they were read.")
        self.reload_failures = counter("reload_failures", "Versions that were refused.")
        self.batch_seconds = Histogram(
            "needrate_batch_seconds",
            "Time to score a batch.",
            buckets=_BATCH_BUCKETS,
            registry=registry,
        )
        self.requests = counter("http_requests", "Requests to /predict.", "status")
        self.feedback = counter("feedback_requests", "Requests to /feedback.", "status")
        self.updates = counter("update_requests", "Requests to /products and /customers.", "status")
        self.dropped = counter("dropped_writes", "Records of requests that Kafka never got.")
        self.http_seconds = Histogram(
            "needrate_http_request_seconds",
            "Time to answer a request.",
            ["route"],
            buckets=_HTTP_BUCKETS,
            registry=registry,
        )
        self._dead_letters = counter("dead_letters", "Events that were rejected.", "cause")
        self._shadow_failures = counter("shadow_failures", "Events that only the shadow failed on.")
        self._degraded = counter("degraded_events", "Events scored without their stored customer.")
        self._abstentions = counter("abstentions", "Events on which the model abstained.")
        self._unknown = counter("unknown_values", "Absent or unseen values.", "attribute", "cause")
        self._ignored = counter("ignored_values", "Parts of events that were passed over.", "cause")
        self._version = gauge("live_version", "The version being served.", "model", "digest")
        self._drift_gauge = gauge("drift", "Distance from training, from 0 to 1.", "attribute")
        self.skipped.labels("tombstone")
        # Prometheus can't see a counter's first rise unless it has seen its zero.
        for cause in _REJECTIONS.split():
            self._dead_letters.labels(cause)
        for status in (200, 500, 503):
            self.requests.labels(status), self.feedback.labels(status), self.updates.labels(status)
        self.http_seconds.labels("/predict"), self.http_seconds.labels("/feedback")
        self._drifts: WeakKeyDictionary[Model, Drift] = WeakKeyDictionary()
        self._quiet_until: dict[str, float] = {}

    def observe(self, batch: Batch, answers: Answers) -> None:
        model = batch.deployed.model
        attributes, inputs = model.document.attributes, answers.inputs
        if (trained := model.trained or model) not in self._drifts:
            self._drifts[trained] = Drift(attributes)
        self._drifts[trained].add(inputs.codes)
        self._degraded.inc(sum([message.degraded for message in batch.messages]))
        answered = np.bincount(answers.queries, ~answers.abstains)
        if abstentions := len(batch.messages) - np.count_nonzero(answered):
            self._abstentions.inc(int(abstentions))
        for cause, count in sum(answers.ignored.values(), collections.Counter[str]()).items():
            self._ignored.labels(cause).inc(count)
        if misspelt := sum([len(message.misspelt) for message in batch.messages]):
            self._ignored.labels("misspelt_field").inc(misspelt)
        if inputs.unknown.any():
            unknown, unseen = inputs.unknown.sum(axis=0), inputs.unseen.sum(axis=0)
            columns = model.document.attributes_by_column
            for cause, counts in ("unseen", unseen), ("absent", unknown - unseen):
                for column, count in zip(columns, counts.tolist(), strict=True):
                    if count:
                        self._unknown.labels(column, cause).inc(count)

    def reject(self, rejection: Rejection, origin: str) -> None:
        """Counts each, and logs one of a kind now and then."""
        self._dead_letters.labels(rejection.kind).inc()
        self.health.note_rejected(1, rejection.message)
        self._warn("Dead letter from", origin, rejection)

    def log_failure(self, rejection: Rejection, origin: str) -> None:
        """Of a request, which gets no dead letter. Its sender is told of their own mistakes."""
        if rejection.kind == "ScoringFailed":
            self._warn("No answer for", origin, rejection)

    def note_trials(self, messages: Sequence[Message], deployed: Deployed) -> None:
        """For the heartbeat, from which the monitor learns whether the candidate fails."""
        if not (rollout := deployed.rollout):
            return
        trials = collections.Counter(self.health.trials.get(rollout.id))
        shadows = [each.shadow for each in messages if each.shadow and each.rejection is None]
        if rollout.share is None:
            arms = {"candidate": shadows}
        else:
            arms = {arm: [each for each in messages if each.arm == arm] for arm in _ARMS}
        for arm, tried in arms.items():
            trials[f"{arm}:tried"] += len(tried)
            trials[f"{arm}:failed"] += sum([each.rejection is not None for each in tried])
        self.health.trials = {rollout.id: trials}
        for shadow in shadows:
            if shadow.rejection:
                self._shadow_failures.inc()
                self._warn("The shadow failed on", shadow.origin, shadow.rejection)

    def _warn(self, what: str, origin: str, rejection: Rejection) -> None:
        if time.monotonic() > self._quiet_until.get(topic := what + rejection.kind, 0):
            self._quiet_until[topic] = time.monotonic() + _QUIET_SECONDS
            log.warning("%s %s (%s): %s", what, origin, rejection.kind, rejection.message)

    def drifts(self, deployed: Deployed | None) -> dict[str, float]:
        drift = deployed and self._drifts.get(deployed.model.trained or deployed.model)
        return drift.distances() if drift else {}

    def show(self, deployed: Deployed | None) -> None:
        self._version.clear()
        self._drift_gauge.clear()
        for attribute, distance in self.drifts(deployed).items():
            self._drift_gauge.labels(attribute).set(distance)
        if deployed:
            digest = deployed.model.digest[:SHORT_DIGEST]
            self._version.labels(deployed.name, digest).set(deployed.version or 0)
