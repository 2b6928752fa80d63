"""What workers serve now, with the store's catalogue, for the dashboard's threads to share."""

import threading

from needrate.models import Model
from needrate.registry.deployed import deployed_now
from needrate.registry.documents import Pointer
from needrate.registry.registry import Registry
from needrate.scoring.batch import Deployed
from needrate.store.catalogue_follower import CatalogueFollower


class Served:
    def __init__(self, registry: Registry) -> None:
        self._registry, self._catalogue = registry, CatalogueFollower(registry)
        self._lock, self._models = threading.Lock(), dict[str, Model]()

    def now(self) -> Deployed:
        with self._lock:
            deployed = deployed_now(self._registry, self._model)
            self._catalogue.refresh()
            deployed = self._catalogue.current(deployed)
            models = deployed.model, deployed.serving("candidate").model
            self._models = {model.digest: model for model in models}
            return deployed

    def _model(self, pointer: Pointer) -> Model:
        return self._models.get(pointer.digest) or self._registry.load(pointer)
