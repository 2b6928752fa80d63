"""The trainer as a scikit-learn classifier."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from needrate.common.arrays import Floats
from needrate.common.errors import NeedrateError
from needrate.common.kinds import Meaning
from needrate.common.lookup import UNKNOWN, Lookup
from needrate.common.values import Names, to_text
from needrate.models.document import Method
from needrate.tables.frames import is_frame, plain, table_from_frame
from needrate.tables.reader import read_table
from needrate.tables.table import KIND, ORIGIN, Table

from .dataset.scale import MAX_RATINGS
from .dataset.sources import Tables, stacked
from .evaluation.cases import Cases
from .settings import Settings
from .training import train


class RatingClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts ratings with a few readable experts. Once fitted, `model_` is the `Model`.

    `X` is a pandas or Polars frame, or a list of dicts, with text, numbers and missing values.
    Its columns are matched by name. An array's columns are called x0, x1 and so on.

    The parameters are the options of `needrate train`. `measure=False` saves some time, and
    leaves the model without figures from held-back rows. `product_table` and `customer_table` are
    frames, lists of dicts or paths, and `predict` joins them too. With history, it predicts for a
    customer from their rows in `fit`.

    With `product`, and `customer` or `order`, `fit` needs no `y`. `X` then holds orders or views,
    and may be a list of frames, or a dict such as `{"orders": …, "views": …}` whose keys count as
    file names. `rating` names their column of ratings, if they have one.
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
        time: str | None = None,
        tags: Sequence[str] = (),
        scale: Sequence[object] = (),
        product_table: Any = None,
        customer_table: Any = None,
        no_history: bool = False,
        rating: str | None = None,
        kind: str | None = None,
        kind_means: Mapping[str, Meaning] | None = None,
        order: str | None = None,
        parent: str | None = None,
        quantity: str | None = None,
        value: str | None = None,
        price: str | None = None,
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
        self.time = time
        self.tags = tags
        self.scale = scale
        self.product_table = product_table
        self.customer_table = customer_table
        self.no_history = no_history
        self.rating = rating
        self.kind = kind
        self.kind_means = kind_means
        self.order = order
        self.parent = parent
        self.quantity = quantity
        self.value = value
        self.price = price

    def fit(self, X: Any, y: Any = None) -> Self:
        """A row with no rating is a purchase if there are ids to learn choices from, and is
        otherwise left out.
        """
        if y is None and not (self.rating or (self.product and (self.customer or self.order))):
            raise NeedrateError(
                f"{type(self).__name__} requires y to be passed, but the target y is None; to learn"
                " from orders and views alone, set `product`, and `customer` or `order`"
            )
        if y is not None and self.rating:
            raise NeedrateError("give the ratings as y or name their column as `rating`, not both")
        several, settings = self._several(X), self._settings(self.rating if y is None else "(y)")
        logs = several or [self._named_table(X) or _numbered_table(_as_array(X))]
        products, customers = map(self._side_table, ("product_table", "customer_table"))
        read, products, customers = settings.exports().read(logs, products, customers)
        if y is None or list(map(len, read)) == list(map(len, logs)):  # `y` goes by X's rows.
            logs = read
        ids = self._ids()
        table = stacked(logs, self.rating, ids if self.product and len(ids) > 1 else ())
        self._has_names = bool(several) or _has_names(X)
        rating, labels, whole = self.rating and table.name_of(self.rating), None, table
        if y is not None:
            rating, labels, cells = self._rating_column(table, y)
            whole = table.changed({rating: cells})

        tables = Tables(whole, products, customers)
        self.model_ = train(tables, self._settings(rating), measure=self.measure)
        document = self.model_.document
        rating = document.ratings.column
        # A model holds nobody's ratings, so the estimator keeps them as its customers' histories.
        kept = [*document.id_columns, rating] if rating and document.history else []
        earlier = {name: whole.columns[name] for name in map(whole.name_of, kept)}
        self._tables = replace(tables, ratings=Table("the training rows", earlier))

        self._columns = [name for name in table.columns if name not in (rating, ORIGIN, KIND)]
        self.n_features_in_ = len(self._columns)
        for name in "feature_names_in_", "classes_":
            self.__dict__.pop(name, None)
        if is_frame(X) and all(isinstance(name, str) for name in _names(X)):
            self.feature_names_in_ = np.array([n for n in _names(X) if n != rating], object)
        if rating:
            self._find_classes(whole.columns[rating], labels)
        return self

    def _settings(self, rating: str | None) -> Settings:
        chosen = self.get_params(deep=False) | {"rating": rating or None}
        chosen["kind_means"] = self.kind_means or {}
        del chosen["product_table"], chosen["customer_table"], chosen["measure"]
        for name in ("ignore", "ask", "satisfied", "tags", "scale"):
            chosen[name] = list(map(to_text, np.atleast_1d(np.array(chosen[name], object))))
        return Settings.checked(**chosen)

    def _rating_column(self, table: Table, y: Any) -> tuple[str, Any, list[str]]:
        """A name that the table lacks, and the labels as given and as text."""
        rating = str(getattr(y, "name", None) or "rating").strip()
        while Names(table.columns).find(rating) or rating in table.columns:
            rating += "_"
        labels, cells = _labels(y)
        check_consistent_length(range(len(table)), labels)
        distinct = set(cells)
        may_be_few = "" in distinct and self.product and (self.customer or self.order)
        if len(distinct - {""}) < 2 and not may_be_few:
            raise NeedrateError("y holds one class or none; training needs two or more ratings")
        if len(distinct - {""}) > MAX_RATINGS and not len(self.scale):
            check_classification_targets(labels)
        return rating, labels, cells

    def _find_classes(self, cells: list[str], labels: Any) -> None:
        """With the types that `labels` have. Those of a column are numbers if they all can be."""
        ratings = self.model_.document.ratings.labels
        rows = dict(
            zip(Lookup(ratings).codes(cells).tolist()[::-1], range(len(cells))[::-1], strict=True)
        )
        if labels is None:
            numbers = self.model_.document.ratings.numbers()
            as_given = np.array(ratings) if numbers is None else numbers
        elif rows.keys() >= set(range(len(ratings))):
            as_given = labels[[rows[level] for level in range(len(ratings))]]
        else:  # The scale has a rating that nobody gave.
            as_given = np.array(self.scale)
        mixed = as_given.dtype == object and len(set(map(type, as_given))) > 1
        self._order = np.arange(len(ratings)) if mixed else np.argsort(as_given)
        self.classes_ = as_given[self._order]

    def predict_proba(self, X: Any) -> Floats:
        """Shape (rows, classes). Where the model abstains, these are the base rates."""
        check_is_fitted(self)
        if not self.model_.document.ratings.column:
            raise NeedrateError(
                "this model has no ratings to predict; for a customer's list, use"
                " model_.predict([{}], activity=[…])"
            )
        table = self._named_table(X) or self._positioned(_as_array(X))
        if is_frame(X) and not self._has_names and table.columns.keys().isdisjoint(self._columns):
            warnings.warn(
                f"X has feature names, but {type(self).__name__} was fitted without feature names",
                stacklevel=2,
            )
            table = self._positioned(np.array(list(table.columns.values()), object).T)
        cases = Cases.of(self.model_, replace(self._tables, ratings=table), self._tables.ratings)
        if cases.absent:
            warnings.warn(
                f"X lacks {', '.join(cases.absent)}; those cells are unknown", stacklevel=2
            )
        probabilities = cases.probabilities(self.model_)[:, self._order]
        scaled: Floats = probabilities / probabilities.sum(axis=1, keepdims=True)
        return scaled

    def predict(self, X: Any) -> Any:
        """The likeliest label. Unlike the model's own `predict`, this never abstains."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. As in `fit`, rows with no rating or one off the scale are left out."""
        predicted = self._order[self.predict_proba(X).argmax(axis=1)]
        _, cells = _labels(y)
        check_consistent_length(predicted, cells, sample_weight)
        given = Lookup(self.model_.document.ratings.labels).codes(cells)
        rated = given >= 0 if len(self.scale) else given != UNKNOWN
        weights = None if sample_weight is None else np.asarray(sample_weight)[rated]
        return float(accuracy_score(given[rated], predicted[rated], sample_weight=weights))

    def _several(self, X: Any) -> list[Table]:
        """Empty unless `X` holds several tables."""
        if isinstance(X, list | tuple) and X and all(map(is_frame, X)):
            X = {f"X[{at}]": frame for at, frame in enumerate(X)}
        if not (isinstance(X, Mapping) and len(X) and all(map(_has_names, X.values()))):
            return []
        return [table_from_frame(str(name), frame, self._ids()) for name, frame in X.items()]

    def _named_table(self, X: Any, source: str = "X") -> Table | None:
        return table_from_frame(source, X, self._ids()) if _has_names(X) else None

    def _side_table(self, name: str) -> Table | None:
        if (given := getattr(self, name)) is None:
            return None
        if isinstance(given, str | PathLike):
            return read_table(Path(given), ids=self._ids())
        if (table := self._named_table(given, name)) is None:
            raise NeedrateError(f"{name} must be a frame, a list of dicts or a path")
        return table

    def _ids(self) -> list[str]:
        return list(filter(None, [self.product, self.customer, self.order]))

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


def _names(frame: Any) -> list[Any]:
    return list(frame.collect_schema() if hasattr(frame, "collect_schema") else frame.columns)


def _has_names(X: Any) -> bool:
    return is_frame(X) or (isinstance(X, list) and all(isinstance(row, Mapping) for row in X))


def _labels(y: Any) -> tuple[Any, list[str]]:
    """As an array, and as text, which is empty for any kind of missing value."""
    labels = column_or_1d(y, warn=True)
    return labels, list(map(to_text, map(plain, y.to_list() if hasattr(y, "to_list") else labels)))


def _numbered_table(array: Any) -> Table:
    return Table.from_columns("X", ((f"x{at}", cells) for at, cells in enumerate(array.T)))


def _as_array(X: Any) -> Any:
    return check_array(X, dtype=None, ensure_all_finite=False)
