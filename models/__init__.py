"""What a model is: its file, attributes and catalogue, and the parts that score products."""

from needrate.common.errors import NeedrateError

from .model import Model

__all__ = ["Model", "NeedrateError"]
