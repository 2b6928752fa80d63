"""Writes down the attributes that each event was scored with, for `collect` to find later."""

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from msgspec import UNSET

from needrate.common.lookup import UNKNOWN
from needrate.events.decoding.mapping import with_columns
from needrate.events.types import EnrichedEvent, to_json
from needrate.models import Model
from needrate.models.candidates import id_of
from needrate.models.catalogue import Catalogue
from needrate.scoring.batch import Batch

_ROWS_KEPT = 1 << 14
_rows: WeakKeyDictionary[Model, Callable[[int], dict[str, str]]] = WeakKeyDictionary()


def _rows_of(model: Model) -> Callable[[int], dict[str, str]]:
    if model not in _rows:
        row = model.catalogue.row
        _rows[model] = lru_cache(_ROWS_KEPT)(lambda at: {} if at == UNKNOWN else row(at))
    return _rows[model]


def write_enriched(batch: Batch) -> None:
    predictions, catalogue = batch.predictions, batch.deployed.model.catalogue
    row = _rows_of(batch.deployed.model)
    shown = list(zip(predictions.names, map(row, predictions.products.tolist()), strict=True))
    starts = predictions.queries.searchsorted(np.arange(len(batch.messages) + 1)).tolist()
    for message, (start, end) in zip(batch.messages, pairwise(starts), strict=True):
        event = message.event
        if event.customer_id:
            products = {name: cells for name, cells in shown[start:end] if name}
            if event.products:
                _add_offers(products, event.products, catalogue)
            is_ranking = event.product is None and event.products is None
            context = getattr(event, "copied", UNSET)
            own = EnrichedEvent(event.customer_id, event.profile, products, is_ranking, context)
            if (
                predictions.explored is not None
                and not event.product
                and 0 < len(products) == end - start
            ):
                assert predictions.chances is not None
                own.propensities = dict(
                    zip(products, predictions.chances[start:end].tolist(), strict=True)
                )
                own.explored = next(iter(products)) if predictions.explored[start] else UNSET
            message.enriched = to_json(own)


def _add_offers(shown: dict[str, Any], products: list[object], catalogue: Catalogue) -> None:
    for offer in products:
        if (
            isinstance(offer, dict)
            and (name := catalogue.spelling(id_of(offer, catalogue.column))) in shown
        ):
            shown[name] = with_columns(shown[name], offer)
