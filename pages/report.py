"""The page that `needrate evaluate --report` writes."""

import math
from collections.abc import Sequence

from needrate.models.document import Figures
from needrate.trainer.evaluation.off_policy import Estimate
from needrate.trainer.evaluation.outcomes import Outcomes

from .rendering import render


def evaluation_report(
    outcomes: Outcomes,
    groups: dict[str, dict[str, Figures]],
    model_name: str,
    table_name: str,
    warnings: Sequence[str] = (),
    estimate: Estimate | None = None,
) -> str:
    curve = outcomes.accuracy_by_abstention()
    least_accuracy = min(accuracy for _, accuracy in curve)
    return render(
        "report.html",
        model_name=model_name,
        table_name=table_name,
        document=outcomes.model.document,
        quality=outcomes.quality(),
        groups=groups,
        warnings=warnings,
        estimate=estimate,
        calibration=outcomes.calibration(),
        confusion=outcomes.confusion().tolist(),
        curve=curve,
        curve_floor=min(math.floor(least_accuracy * 5) / 5, 0.8),
        products=outcomes.by_product(),
        experts=outcomes.model.experts(),
    )
