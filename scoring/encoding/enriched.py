"""Writes down the attributes that each event was scored with, for `collect` to find later."""

from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec import UNSET

from needrate.models.attributes import UNKNOWN
from needrate.models.candidates import id_of
from needrate.models.catalogue import Catalogue
from needrate.scoring.batch import Batch
from needrate.scoring.decoding.mapping import with_columns
from needrate.scoring.events import EnrichedEvent, to_json


def write_enriched(batch: Batch) -> None:
    predictions, catalogue = batch.predictions, batch.deployed.model.predictor.catalogue
    row = cache(lambda at: {} if at == UNKNOWN else catalogue.row(at))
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
            message.enriched = to_json(
                EnrichedEvent(event.customer_id, event.profile, products, is_ranking, context)
            )


def _add_offers(shown: dict[str, Any], products: list[object], catalogue: Catalogue) -> None:
    for offer in products:
        if (
            isinstance(offer, dict)
            and (name := catalogue.spelling(id_of(offer, catalogue.column))) in shown
        ):
            shown[name] = with_columns(shown[name], offer)
