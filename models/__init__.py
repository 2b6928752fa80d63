"""What a model is: attributes, experts, matching, fusion and the model file."""

from .errors import NeedrateError
from .model import Model

__all__ = ["Model", "NeedrateError"]
