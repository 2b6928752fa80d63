"""Which changes to the interface would break a user of the release."""

import json
import math
import re
from pathlib import Path

RECORD = Path(__file__).with_name("released.json")
CHANGELOG = Path(__file__).parents[2] / "CHANGELOG.md"


def read_record():
    """The released commit, and its interface."""
    interface = json.loads(RECORD.read_text())
    return interface.pop("commit"), interface


def write_record(commit, interface):
    entries = {"commit": commit, **interface}.items()
    lines = (f"{json.dumps(name)}: {json.dumps(facts)}" for name, facts in entries)
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def announced(changelog, commit):
    """The items that are named under "Interface", among the changes since this commit."""
    changes = changelog.partition(f"\n## Since {commit[:7]}")[2].partition("\n## ")[0]
    return set(re.findall("`(.+?)`", changes.partition("### Interface")[2].partition("\n#")[0]))


def breaking_changes(released, today, allowed=()):
    for name, facts in released.items():
        if name in allowed:
            continue
        if name not in today:
            yield f"{name} is gone"
            continue
        for fact, was in facts.items():
            if fact not in today[name]:
                yield f"{name}: {fact} was {was!r}, and is gone"
            elif not _is_compatible(fact, was, now := today[name][fact]):
                yield f"{name}: {fact} was {was!r}, and is now {now!r}"


def _is_compatible(fact, was, now):
    match fact:
        case "accepts" | "has":
            return set(was) <= set(now)
        case "requires" | "gives":
            return set(now) <= set(was)
        case "positional":
            return now[: len(was)] == was
        case "between":
            (old_low, old_high), (low, high) = _bounds(*was), _bounds(*now)
            return low <= old_low and old_high <= high
        case _:
            return was == now


def _bounds(low, high):
    return -math.inf if low is None else low, math.inf if high is None else high
