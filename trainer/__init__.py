"""Table in, model out."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .estimator import RatingClassifier

__all__ = ["RatingClassifier"]


def __getattr__(name: str) -> Any:
    # Importing scikit-learn takes a second, which commands that only read a table need not pay.
    if name != "RatingClassifier":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .estimator import RatingClassifier

    return RatingClassifier
