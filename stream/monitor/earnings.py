"""What lists were shown, clicked and bought from, by day. `needrate earnings --json` prints this.

What is sold through a list is no gain: the customer may have bought it anyway. Only a rollout or a
holdout shows what lists add.
"""

from datetime import date

from pydantic import BaseModel

from needrate.registry.registry import Registry

KEPT_DAYS = 400


class ListRow(BaseModel):
    """One placement in one arm, on one UTC day."""

    day: date
    placement: str
    """For a list that had none, its kind, such as `for_you`."""
    arm: str
    lists: int = 0
    clicks: int = 0
    """Products of those lists that were then viewed, put in the cart or bought, each once."""
    clicked_lists: int = 0
    """Those of the lists that had a click."""
    orders: int = 0
    """The day's orders with a line that came through such a list. Each is in one row only."""
    revenue: float = 0
    """Of those lines alone, less the day's returns."""


class ShopRow(BaseModel):
    """All that was sold on one UTC day, through a list or not."""

    day: date
    orders: int = 0
    revenue: float = 0
    """Less the day's returns."""


class Earnings(BaseModel):
    rows: list[ListRow] = []
    """The oldest first, as is `shop`. A day on which nothing happened has none."""
    shop: list[ShopRow] = []
    shown: dict[str, int] = {}
    """By product, how many lists held it. The most shown comes first."""
    unjoined: dict[str, int] = {}
    """By cause, the views, carts and order lines that joined no list."""


def read_earnings(registry: Registry, days: int = 30) -> Earnings:
    """Of today and the days before it, `days` in all."""
    return Earnings()
