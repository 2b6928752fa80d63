"""The trainer as a scikit-learn classifier."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from needrate.models import NeedrateError
from needrate.models.attributes import Floats
from needrate.models.document import Method
from needrate.models.values import Names, to_text

from .dataset.scale import MAX_RATINGS
from .evaluation import absent_columns
from .settings import Settings
from .tables.table import Table
from .training import train


class RatingClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts ratings with a few readable experts. Once fitted, `model_` is the `Model`.

    `X` is a pandas or Polars frame, or a list of dicts, with text, numbers and missing values.
    Its columns are matched by name. An array's columns are called x0, x1 and so on.

    The parameters are the options of `needrate train`. `measure=False` halves the work, and
    leaves the model without figures from held-back rows.
    """

    def __init__(
        self,
        method: Method = "fitted",
        *,
        max_experts: int | None = None,
        product: str | None = None,
        customer: str | None = None,
        ignore: Sequence[str] = (),
        ask: Sequence[str] = (),
        satisfied: Sequence[object] = (),
        recommend_at: float = 0.5,
        min_support: float = 0.05,
        min_confidence: float = 0.10,
        max_conditions: int = 3,
        measure: bool = True,
    ) -> None:
        self.method = method
        self.max_experts = max_experts
        self.product = product
        self.customer = customer
        self.ignore = ignore
        self.ask = ask
        self.satisfied = satisfied
        self.recommend_at = recommend_at
        self.min_support = min_support
        self.min_confidence = min_confidence
        self.max_conditions = max_conditions
        self.measure = measure

    def fit(self, X: Any, y: Any) -> Self:
        """Rows with no rating are left out."""
        table = _named_table(X) or _numbered_table(_as_array(X))
        rating = str(getattr(y, "name", None) or "rating").strip()
        while Names(table.columns).find(rating) or rating in table.columns:
            rating += "_"
        labels = column_or_1d(y, warn=True)
        check_consistent_length(range(len(table)), labels)
        cells = list(map(to_text, _cells(y) if hasattr(y, "name") else labels.tolist()))
        distinct = set(cells) - {""}
        if len(distinct) < 2:
            raise NeedrateError("y holds one class or none; training needs two or more ratings")
        if len(distinct) > MAX_RATINGS:
            check_classification_targets(labels)

        chosen = self.get_params()
        measure = chosen.pop("measure")
        for name in ("ignore", "ask", "satisfied"):
            chosen[name] = [to_text(one) for one in np.atleast_1d(np.array(chosen[name], object))]
        settings = Settings.checked(rating=rating, **chosen)
        rated = Table(table.source, table.columns | {rating: cells})
        self.model_ = train(rated, settings, measure=measure)

        ratings = self.model_.document.ratings.labels
        as_given = labels[[cells.index(rating) for rating in ratings]]
        mixed = as_given.dtype == object and len(set(map(type, as_given))) > 1
        self._order = np.arange(len(ratings)) if mixed else np.argsort(as_given)
        self.classes_ = as_given[self._order]
        self._columns = list(table.columns)
        self.n_features_in_ = len(self._columns)
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns):
            self.feature_names_in_ = np.array(X.columns, object)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Shape (rows, classes). Where the model abstains, these are the base rates."""
        check_is_fitted(self)
        table = _named_table(X) or self._positioned(_as_array(X))
        table.require_any(self.model_.predictor.featurizer.names)
        if absent := absent_columns(self.model_, table):
            warnings.warn(f"X lacks {', '.join(absent)}; those cells are unknown", stacklevel=2)
        chunks = self.model_.predictor.fuse(table.levels(self.model_.document.attributes))
        probabilities = np.concatenate([fused.probabilities for fused in chunks])[:, self._order]
        scaled: Floats = probabilities / probabilities.sum(axis=1, keepdims=True)
        return scaled

    def predict(self, X: Any) -> Any:
        """The likeliest label. Unlike the model's own `predict`, this never abstains."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _positioned(self, array: Any) -> Table:
        if array.shape[1] != self.n_features_in_:
            raise NeedrateError(
                f"X has {array.shape[1]} features, but {type(self).__name__} is expecting"
                f" {self.n_features_in_} features as input; or pass a frame, to match by name"
            )
        return Table.from_columns("X", zip(self._columns, array.T, strict=True))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _named_table(X: Any) -> Table | None:
    if hasattr(X, "columns"):
        columns = X.items() if hasattr(X, "items") else X.to_dict().items()
        return Table.from_columns("X", ((str(name), _cells(cells)) for name, cells in columns))
    if isinstance(X, list) and all(isinstance(row, Mapping) for row in X):
        return Table.from_dicts("X", X)
    return None


def _numbered_table(array: Any) -> Table:
    return Table.from_columns("X", ((f"x{at}", cells) for at, cells in enumerate(array.T)))


def _as_array(X: Any) -> Any:
    return check_array(X, dtype=None, ensure_all_finite=False)


def _cells(series: Any) -> list[object]:
    """pandas has several kinds of missing value. Polars gives None for its own."""
    if hasattr(series, "notna"):
        series = series.astype(object).where(series.notna(), None)
    return list(series.to_list())
