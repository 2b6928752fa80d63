"""Learns what customers choose."""

from collections.abc import Callable

from needrate.models.document import Document
from needrate.trainer.dataset.preparation import Prepared


def with_choices(model: Document, prepared: Prepared, progress: Callable[[str], None]) -> Document:
    return model
