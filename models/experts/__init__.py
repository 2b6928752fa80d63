"""The experts: which are necessary for a row, and how their evidence is fused."""

from needrate.models.experts.expert import Condition as Condition  # MOVED
from needrate.models.experts.expert import Expert as Expert  # MOVED
from needrate.models.experts.expert import Range as Range  # MOVED
from needrate.models.experts.expert import condition_allowing as condition_allowing  # MOVED
from needrate.models.experts.expert import describe as describe  # MOVED
from needrate.models.experts.expert import levels_meeting as levels_meeting  # MOVED
