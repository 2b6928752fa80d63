"""Counts of a test's two arms, as the monitor would have them."""

from needrate.rollout.counts import UNIT, Counts, buyer_counts


def arm(customers=10_000, converted=0, spending=30, clickers=0, returners=0, glad=0, sorry=0):
    """Each who orders spends half, once or one and a half times `spending`."""
    counts = Counts(
        customers=customers, converted=converted, clickers=clickers, returners=returners
    )
    for number in range(converted if spending else 0):
        counts.update(buyer_counts(spending * (1 + number % 3) / 2))
    counts.update(raters=glad + sorry, ratings=glad + sorry, satisfaction=(glad - sorry) * UNIT)
    counts["satisfaction squared"] = (glad + sorry) * UNIT**2
    return counts


def both(control, candidate):
    named = {"control": control, "candidate": candidate}.items()
    return Counts({f"{side}:{name}": n for side, counts in named for name, n in counts.items()})


def store(registry, keys, control, candidate):
    held = [name.decode() for name in registry.client.hkeys(keys.counts) if name != b"subject"]
    fields = {**dict.fromkeys(held, 0), **both(control, candidate)}
    registry.client.hset(keys.counts, mapping=fields)
