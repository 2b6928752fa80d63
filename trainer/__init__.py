"""Table in, model out."""

from typing import TYPE_CHECKING, Any

from needrate.common.errors import install_hint

if TYPE_CHECKING:
    from .estimator import RatingClassifier

__all__ = ["RatingClassifier"]


def __getattr__(name: str) -> Any:
    # Importing scikit-learn takes a second, which commands that only read a table need not pay.
    if name != "RatingClassifier":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        from .estimator import RatingClassifier
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(install_hint(error) or error.msg, name=error.name) from None
    return RatingClassifier
