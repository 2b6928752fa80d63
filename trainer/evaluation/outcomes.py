"""How well a model predicts rated rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.errors import NeedrateError
from needrate.common.lookup import UNKNOWN
from needrate.common.values import Names
from needrate.models import Model
from needrate.models.document import Quality
from needrate.recommend.objective import RECOMMEND
from needrate.tables.table import SHOWN_AT, Table
from needrate.tables.times import times_of
from needrate.trainer.dataset.sources import Tables

from .cases import Cases, earlier_histories, ratings_in

LEAST_PROBABILITY = 1e-6


class CalibrationBin(NamedTuple):
    """Rows with about the same predicted probability, and the frequency observed among them."""

    predicted: float
    observed: float
    rows: int


@dataclass(frozen=True)
class Outcomes:
    """What a model predicted for each row, beside the rating that was given."""

    model: Model
    cases: Cases
    ratings: Integers
    probabilities: Floats
    abstains: Flags
    recommends: Flags

    @classmethod
    def of(cls, model: Model, cases: Cases, ratings: Integers) -> Self:
        probabilities = np.empty((len(ratings), len(model.document.ratings.labels)))
        abstains, recommends = np.empty((2, len(ratings)), bool)
        for rows, scores in cases.scored_by(model):
            probabilities[rows], abstains[rows] = scores.probabilities, scores.abstains
            recommends[rows] = model.recommender.scale.verdicts(scores).decisions == RECOMMEND
        return cls(model, cases, ratings, probabilities, abstains, recommends)

    @classmethod
    def on(cls, model: Model, tables: Tables, earlier: Table | None = None) -> Self:
        """For the rows that have one of the model's ratings.

        Histories come from `earlier`, or else from the table's own earlier rows, if it has times.
        """
        document, table = model.document, tables.ratings
        ratings = ratings_in(table, model)
        if not (rated := ratings != UNKNOWN).any():
            raise NeedrateError(
                f'{table.source}: "{document.ratings.column}" holds none of the model\'s ratings,'
                f" which are {', '.join(document.ratings.labels)}"
            )
        cases, ratings = Cases.of(model, tables, earlier).where(rated), ratings[rated]
        if document.history and not earlier:
            note = "every customer is taken to be new; give their earlier ratings with --history"
            if time := Names(table.columns).find(document.time_column or ""):
                times = times_of(table, time)
                moments = times[rated], _shown(table, times)[rated]
                histories = earlier_histories(cases.customers, cases.products, ratings, *moments)
                cases = replace(cases, histories=histories, slots=np.arange(len(ratings)))
                note = "each row's history is its customer's earlier rows; --history gives another"
            cases = replace(cases, notes=(*cases.notes, note))
        return cls.of(model, cases, ratings)

    def where(self, rows: Flags | Integers) -> Self:
        arrays = (self.ratings, self.probabilities, self.abstains, self.recommends)
        return type(self)(self.model, self.cases.where(rows), *(array[rows] for array in arrays))  # type: ignore[arg-type]

    def by_product(self) -> dict[str, Quality]:
        """The most rated product first."""
        ids, products = self.model.catalogue.ids, self.cases.products
        order = np.argsort(products, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(products[order])) + 1)
        return {
            ids[products[rows[0]]]: self.where(rows).quality()
            for rows in sorted(groups, key=lambda rows: -len(rows))
            if products[rows[0]] != UNKNOWN
        }

    def confusion(self) -> Integers:
        """Rows by the rating given, and columns by the one predicted, with abstentions last."""
        count = self.probabilities.shape[1]
        predicted = np.where(self.abstains, count, self.probabilities.argmax(axis=1))
        cells = np.bincount(self.ratings * (count + 1) + predicted, minlength=count * (count + 1))
        return cells.reshape(count, -1)

    def calibration(self) -> list[CalibrationBin]:
        """Of the probability of satisfaction, or if there is none, that of the likeliest rating."""
        satisfying = self.model.document.ratings.satisfying()
        if satisfying.any():
            predicted, observed = self.probabilities @ satisfying, satisfying[self.ratings]
        else:
            predicted, observed = self.probabilities.max(axis=1), self._right()
        tenths = np.minimum((predicted * 10).astype(int), 9)
        return [
            CalibrationBin(_mean(predicted[rows]), _mean(observed[rows]), int(rows.sum()))
            for rows in (tenths == tenth for tenth in np.unique(tenths))
        ]

    def accuracy_by_abstention(self) -> list[tuple[float, float]]:
        """Pairs of a share of the least confident rows, and the accuracy without those rows."""
        confidence = np.where(self.abstains, 0, self.probabilities.max(axis=1))
        right = self._right()[np.argsort(confidence, kind="stable")]
        return [(n / 20, _mean(right[len(right) * n // 20 :])) for n in range(19)]

    def _right(self) -> Flags:
        return np.asarray(self.probabilities.argmax(axis=1) == self.ratings)

    def quality(self) -> Quality:
        """An abstention is scored by its probabilities, like any other row."""
        scale = self.model.document.ratings
        base_rates = np.broadcast_to(scale.base_rates, self.probabilities.shape)
        given = np.eye(len(scale.labels))[self.ratings]
        satisfied = scale.satisfying()[self.ratings[self.recommends]]
        return Quality(
            rows=len(self.ratings),
            accuracy=round(accuracy(self.probabilities, self.ratings), 4),
            log_loss=round(log_loss(self.probabilities, self.ratings), 4),
            brier=_mean(((self.probabilities - given) ** 2).sum(axis=1)),
            base_accuracy=round(accuracy(base_rates, self.ratings), 4),
            base_log_loss=round(log_loss(base_rates, self.ratings), 4),
            abstained=_mean(self.abstains),
            recommended=_mean(self.recommends) if scale.satisfied else None,
            rightly_recommended=_mean(satisfied) if len(satisfied) else None,
        )


def _shown(table: Table, rated: Floats) -> Floats:
    """When each row's product was shown, or else rated. What was rated since was not known then."""
    if not (column := Names(table.columns).find(SHOWN_AT)):
        return rated
    shown = times_of(table, column)
    return np.where(np.isfinite(shown), np.minimum(shown, rated), rated)


def accuracy(probabilities: Floats, ratings: Integers) -> float:
    return float((probabilities.argmax(axis=1) == ratings).mean())


def log_loss(probabilities: Floats, ratings: Integers) -> float:
    of_given = probabilities[np.arange(len(ratings)), ratings]
    return float(-np.log(np.maximum(of_given, LEAST_PROBABILITY)).mean())


def _mean(values: Floats | Flags) -> float:
    return round(float(values.mean()), 4)
