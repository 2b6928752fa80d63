"""An operator's mishaps, for the fault benchmark. Each gives the seconds until it was reported."""

import random
import signal
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from needrate.stream.kafka.kafka_settings import INPUT_TOPIC, OUTPUT_TOPIC
from needrate.stream.monitor.status import status

from .operators import denied, refusing_writes
from .system import GROUP, System
from .traffic import Traffic

_REPORT_SECONDS = 30


def _reported(system: System, words: str, mishap: AbstractContextManager[object]) -> float:
    """While the mishap lasts: anew in a log, and on the dashboard."""

    def logged() -> int:
        children = filter(None, [*system.workers, system.monitor])
        return sum(child.output().count(words) for child in children)

    before = logged()
    with mishap:
        began = time.monotonic()
        system.workers[0].wait_until(
            lambda: logged() > before and words in "".join(status(system.registry).troubles),
            f'a report of "{words}"',
            _REPORT_SECONDS,
        )
        return time.monotonic() - began


def _delete(system: System, topic: str) -> None:
    system.admin.delete_topics([topic])[topic].result()


@contextmanager
def _input_remade(system: System, traffic: Traffic, chance: random.Random) -> Iterator[None]:
    with traffic.settled():
        paused = chance.choice(system.workers).process
        paused.send_signal(signal.SIGSTOP)
        _delete(system, INPUT_TOPIC)
        system.create(INPUT_TOPIC)
    time.sleep(chance.uniform(0, 4))
    paused.send_signal(signal.SIGCONT)
    yield


@contextmanager
def _output_deleted(system: System, traffic: Traffic) -> Iterator[None]:
    with traffic.settled():
        traffic.read_predictions()
        _delete(system, OUTPUT_TOPIC)
    yield


def _remake_input(system: System, traffic: Traffic, chance: random.Random) -> float:
    return _reported(system, f'"{INPUT_TOPIC}" was deleted', _input_remade(system, traffic, chance))


def _delete_output(system: System, traffic: Traffic, _: random.Random) -> float:
    return _reported(system, f'"{OUTPUT_TOPIC}" was deleted', _output_deleted(system, traffic))


def _compact_output(system: System, traffic: Traffic, _: random.Random) -> float:
    """The cleaner is held off, since it would remove records that the audit has yet to read."""
    for policy in ("compact", "delete"):
        settings = {"cleanup.policy": policy, "min.compaction.lag.ms": str(10**9)}
        entries = [
            ConfigEntry(*one, incremental_operation=AlterConfigOpType.SET)
            for one in settings.items()
        ]
        topic = ConfigResource("TOPIC", OUTPUT_TOPIC, incremental_configs=entries)
        system.admin.incremental_alter_configs([topic])[topic].result()
        traffic.huge_wanted = 1
        time.sleep(2)
    return 0


def _deny(right: str, kind: str, name: str, system: System, *_: object) -> float:
    mishap = denied(system.where["bootstrap.servers"], right.upper(), kind.upper(), name)
    return _reported(system, f'{right} on the {kind} "{name}"', mishap)


def _refuse_writes(how: str, system: System, *_: object) -> float:
    return _reported(system, how, refusing_writes(system.registry.client, how))


def _kill_monitor(system: System, *_: object) -> float:
    assert system.monitor
    system.monitor.stop(signal.SIGKILL)
    system.start_monitor()
    return 0


MISHAPS = {
    "the input made again under a paused worker, reported within {:.0f} s": _remake_input,
    "the output deleted, reported within {:.0f} s": _delete_output,
    "the output compacted, with keyless and huge records": _compact_output,
    "no Write on the output, reported within {:.0f} s": partial(
        _deny, "Write", "topic", OUTPUT_TOPIC
    ),
    "no Read on the input, reported within {:.0f} s": partial(_deny, "Read", "topic", INPUT_TOPIC),
    "no Read on the group, reported within {:.0f} s": partial(_deny, "Read", "group", GROUP),
    **{
        f"Redis {how}, reported within {{:.0f}} s": partial(_refuse_writes, how)
        for how in ("full", "read-only", "short of replicas")
    },
    "kill -9 of the monitor": _kill_monitor,
}
