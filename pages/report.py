"""The page that `needrate evaluate --report` writes."""

import math
from itertools import islice
from typing import Any

from needrate.models import Model
from needrate.trainer.evaluation.findings import Findings

from .rendering import render

_PRODUCTS_SHOWN = 25


def evaluation_report(model: Model, found: Findings, model_name: str, table_name: str) -> str:
    of_ratings: dict[str, Any] = {"quality": None}
    if outcomes := found.outcomes:
        curve = outcomes.accuracy_by_abstention()
        least_accuracy = min(accuracy for _, accuracy in curve)
        products, catalogue = outcomes.by_product(), model.catalogue
        of_ratings = {
            "quality": outcomes.quality(),
            "groups": found.groups,
            "estimate": found.estimate,
            "calibration": outcomes.calibration(),
            "confusion": outcomes.confusion().tolist(),
            "curve": curve,
            "curve_floor": min(math.floor(least_accuracy * 5) / 5, 0.8),
            "products": [
                (catalogue.title(catalogue.lookup[name]), name, quality)
                for name, quality in islice(products.items(), _PRODUCTS_SHOWN)
            ],
            "product_count": len(products),
            "experts": model.experts(),
        }
    return render(
        "report.html",
        model_name=model_name,
        table_name=table_name,
        document=model.document,
        warnings=found.warnings,
        notes=found.notes,
        lists=found.lists,
        **of_ratings,
    )
