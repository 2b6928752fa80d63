"""MOVED"""

from needrate.models.experts.matching import Clause as Clause  # noqa
from needrate.models.experts.matching import Matcher as Matcher
from needrate.models.experts.matching import Precondition as Precondition
from needrate.models.experts.matching import implications as implications
from needrate.models.experts.matching import packed as packed
from needrate.recommend.scores import Pairs as Pairs
from needrate.common.ragged import ragged as ragged
