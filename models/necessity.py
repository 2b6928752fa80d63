"""MOVED"""

from needrate.models.experts.necessity import Matrix as Matrix
from needrate.models.experts.necessity import Necessity as Necessity
from needrate.models.experts.necessity import clause_probabilities as clause_probabilities
from needrate.models.experts.necessity import nearest_displacers as nearest_displacers
