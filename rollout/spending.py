"""What customers spend, as sums from which the few largest totals can be capped afterwards.

Totals are counted in bands, each √2 times as high as the last. The cap is the top of the band that
holds the 99th percentile of all buyers, in both arms together, so it favours neither.
"""

import math
from collections.abc import Mapping

from .statistics import Sample

CAPPED_SHARE = 0.01

_STEPS = 10_000
_ARMS = ("control", "candidate")


def counts_of(total: float) -> dict[str, int]:
    """One buyer's part. It is in steps of the band's top, so that no currency can overflow it."""
    band = math.ceil(2 * math.log2(total))
    steps = round(total / _top(band) * _STEPS)
    return {
        "buyers": 1,
        f"band {band}": 1,
        f"spent {band}": steps,
        f"spent squared {band}": steps**2,
    }


def cap(counts: Mapping[str, int]) -> float | None:
    if not (bands := _bands(counts)):
        return None
    buyers = {band: sum(counts.get(f"{arm}:band {band}", 0) for arm in _ARMS) for band in bands}
    room = CAPPED_SHARE * sum(buyers.values())
    for band in reversed(bands):
        if (room := room - buyers[band]) < 0:
            break
    return _top(band)


def spending(counts: Mapping[str, int], arm: str) -> Sample:
    """Over all the arm's customers, whether they bought or not."""
    most, total, squares = cap(counts) or 0, 0.0, 0.0
    for band in _bands(counts):
        buyers, steps, squared = (
            counts.get(f"{arm}:{name} {band}", 0) for name in ("band", "spent", "spent squared")
        )
        step, is_capped = _top(band) / _STEPS, _top(band) > most
        total += buyers * most if is_capped else steps * step
        squares += buyers * most**2 if is_capped else squared * step**2
    return Sample(counts.get(f"{arm}:customers", 0), total, squares)


def _bands(counts: Mapping[str, int]) -> list[int]:
    named = (name.partition(":band ")[2] for name, count in counts.items() if count)
    return sorted({int(band) for band in named if band})


def _top(band: int) -> float:
    return math.pow(2, band / 2)
