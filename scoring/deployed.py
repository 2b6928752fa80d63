"""The models that are in service."""

from dataclasses import dataclass

from needrate.models import Model

SHORT_DIGEST = 12


@dataclass(frozen=True)
class Deployed:
    """A model under the name and version that its predictions carry."""

    name: str
    version: int | None
    model: Model
    rollout: "RunningRollout | None" = None


@dataclass(frozen=True)
class RunningRollout:
    """A running rollout. With no `share`, its candidate runs in shadow."""

    id: str
    seed: str
    share: float | None
    candidate: Deployed
