"""BRIDGE: what trainer/history builds, until it builds the parts themselves."""

from types import SimpleNamespace

from .catalogue import Catalogue
from .document import Document
from .experts.expert_scorer import FittedScorer
from .factors.factor_scorer import FactorScorer
from .features import Featurizer


class Scorer(FittedScorer):
    expected_of_strangers = FittedScorer.expected_without_profile

    def __init__(self, document: Document) -> None:
        self.catalogue = Catalogue.of(document)
        super().__init__(document, Featurizer(document, self.catalogue))
        if document.history:
            factors = FactorScorer(document, document.history, self)
            self.history = SimpleNamespace(solver=factors._solver, fusion=factors.history_fusion)  # noqa
