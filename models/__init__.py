"""What a model is: attributes, experts, matching, fusion and the model file."""

from needrate.common.errors import NeedrateError

from .model import Model

__all__ = ["Model", "NeedrateError"]
