"""Keeps a worker's placements as the registry has them, and says if its models don't fit them."""

import logging

from needrate.common.errors import NeedrateError
from needrate.common.troubles import Troubles
from needrate.models.placement_check import misfits
from needrate.scoring.batch import Deployed

from .cache import Cache
from .redis_client import RedisRefused, RedisUnavailable
from .registry import Registry

log = logging.getLogger(__name__)


class PlacementFollower:
    """While Redis is away, or has no usable placements, `current` stays as it last was."""

    def __init__(self, registry: Registry, cache: Cache, troubles: Troubles) -> None:
        self._versions, self._name, self._cache = registry.placements, registry.name, cache
        self._unusable = troubles.new("model")
        self._misfit = troubles.new("model", "The placements fit the model again")
        self._checked: tuple[object, ...] = ()
        self.current = cache.load_placements()

    def refresh(self) -> None:
        try:
            self._follow()
        except (RedisUnavailable, RedisRefused):
            raise
        except NeedrateError as error:
            kept = self.current.version
            serving = f" (still serving rules version {kept})" if kept else ""
            self._unusable.begin(f"{error}{serving}")
        else:
            self._unusable.end()

    def _follow(self) -> None:
        held = self.current
        if state := self._versions.state():
            if (state.live.version, state.live.digest) != (held.version, held.digest):
                self.current = self._versions.load(state.live.version)
                self._cache.save_placements(self.current)
                log.info("Serving rules version %d", state.live.version)
        elif held.version:
            raise NeedrateError(
                f'Redis has lost the placements of "{self._name}"; run `needrate rules set` again'
            )

    def check(self, live: Deployed) -> None:
        """A misfit is looked at again whenever the catalogue changes, which may mend it."""
        served = [live, *([live.rollout.candidate] if live.rollout else ())]
        models = [each.model if self._misfit.message else each.model.digest for each in served]
        if (checked := (self.current.digest, *models)) == self._checked:
            return
        self._checked = checked
        for each in served:
            for problem in misfits(self.current, each.model).values():
                self._misfit.begin(
                    f"Version {each.version} rejects the events of a placement: {problem}"
                )
                return
        self._misfit.end()
