"""The error for anything that a user can put right, and the words that say how."""

from collections.abc import Iterable
from difflib import get_close_matches

from pydantic import ValidationError

_EXTRAS = {
    "train": ("polars", "python_calamine", "scipy", "sklearn", "threadpoolctl"),
    "sandbox": ("rattler",),
    "schemas": ("fastavro", "google", "grpc_tools"),
    "aws": ("aws_msk_iam_sasl_signer",),
}


class NeedrateError(ValueError):
    """A mistake in input or settings. Its message names the place and the fix."""


class MissingRole(NeedrateError):
    """No option says which column holds the products, the customers or the like."""


def suggest(given: str, choices: Iterable[str]) -> str:
    """End a "no such thing" message with the nearest choice, or else with the first few."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if nearest := get_close_matches(given.casefold(), by_folded, n=1):
        return f'did you mean "{by_folded[nearest[0]]}"?'
    if not by_folded:
        return "there are none"
    listed = ", ".join(f'"{choice}"' for choice in list(by_folded.values())[:12])
    return f"choose from {listed}" + (", …" if len(by_folded) > 12 else "")


def first_problem(error: ValidationError) -> tuple[str, str]:
    """The place and the text of the first thing that pydantic objected to."""
    problem = error.errors()[0]
    return ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")


def install_hint(error: ModuleNotFoundError, instead: str | None = None) -> str | None:
    """Names the extra of the package that brings a missing library, if one does."""
    library = (error.name or "").partition(".")[0]
    for extra, libraries in _EXTRAS.items():
        if library in libraries:
            return (
                f"this needs {library}; install it with: pip install 'needrate[{instead or extra}]'"
            )
    return None
