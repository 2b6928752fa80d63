"""Completes aiokafka's table of errors, from which it decides what to try again.

It has no hook for this. Left alone, it takes several passing errors for fatal ones, and a refused
record for an unknown error.
"""

from aiokafka import errors


class InvalidRecord(errors.BrokerResponseError):  # type: ignore[misc]
    errno, message = 87, "INVALID_RECORD"


_RETRIABLE = {
    2: "CORRUPT_MESSAGE",
    9: "REPLICA_NOT_AVAILABLE",
    13: "NETWORK_EXCEPTION",
    72: "LISTENER_NOT_FOUND",
    74: "FENCED_LEADER_EPOCH",
    75: "UNKNOWN_LEADER_EPOCH",
    78: "OFFSET_NOT_AVAILABLE",
    88: "UNSTABLE_OFFSET_COMMIT",
    89: "THROTTLING_QUOTA_EXCEEDED",
    100: "UNKNOWN_TOPIC_ID",
    103: "INCONSISTENT_TOPIC_ID",
}

errors.kafka_errors[InvalidRecord.errno] = InvalidRecord
for _code, _name in _RETRIABLE.items():
    _new = type(_name, (errors.BrokerResponseError,), {"errno": _code, "message": _name})
    _error = errors.kafka_errors.setdefault(_code, _new)
    _error.retriable = _error.invalid_metadata = True
