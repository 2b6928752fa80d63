"""Notices a misspelt variable, which would otherwise be ignored in silence."""

import logging
import os
from difflib import get_close_matches

import click

from needrate.stream.kafka.kafka_settings import Kafka
from needrate.stream.schemas.client import SchemaRegistry

log = logging.getLogger(__name__)

_PREFIX = "NEEDRATE_"
# Other commands' variables, and those that Kubernetes makes from a service's name, are less alike.
_LIKENESS = 0.85


def warn_of_misspellings() -> None:
    """Once in a command."""
    context = click.get_current_context(silent=True)
    if not context or context.meta.get(__name__):
        return
    context.meta[__name__] = True
    known = {str(one.envvar) for one in context.command.params if one.envvar}
    known |= {"NEEDRATE_REDIS", "NEEDRATE_TOKEN"}
    for kind in Kafka, SchemaRegistry:
        known |= {kind.PREFIX, *(f"{kind.PREFIX}_{one.upper()}" for one in kind.model_fields)}
    ends = [name.removeprefix(_PREFIX) for name in known]
    for name in sorted(os.environ.keys() - known):
        if name.upper().startswith(_PREFIX):
            for meant in get_close_matches(name.upper().removeprefix(_PREFIX), ends, 1, _LIKENESS):
                log.warning("%s is ignored; did you mean %s%s?", name, _PREFIX, meant)
