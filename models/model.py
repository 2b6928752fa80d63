"""A trained model: load it, save it, ask it. It is the only way to its parts."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from os import PathLike
from typing import Any, Literal, NotRequired, Self, TypedDict

import msgspec
import numpy as np

from needrate.common.arrays import Floats
from needrate.common.errors import NeedrateError
from needrate.common.kernels import warm
from needrate.common.profiles import Profile
from needrate.common.ragged import slices
from needrate.events.encoder import Answers, PredictionWriter, as_events
from needrate.events.placements import CLOSED
from needrate.events.slim import slim_prediction
from needrate.events.types import Prediction
from needrate.recommend.catalogue import Catalogue, Listing
from needrate.recommend.objective import Scale
from needrate.recommend.query import DEFAULT_REASONS, ListKind, Options, Query
from needrate.recommend.recommender import SLICE_SECONDS, Recommender
from needrate.recommend.why import phrases

from .choices.chooser import Chooser
from .choices.variants import families
from .experts.expert import Expert
from .features import Featurizer
from .file import ModelFile
from .python_api import place, profile_events
from .scorer import Scorer
from .usual import UsualLists

_MOST_VALUES_IN_REASON = 10


class _Answer(TypedDict):
    unknown: list[str]
    predictions: list[Any]
    ignored: NotRequired[dict[str, int]]


_decode_answer = msgspec.json.Decoder(_Answer).decode


@dataclass(frozen=True)
class Listed:
    """An expert as people read it."""

    expert: Expert
    when: str
    favours: str
    strength: float
    """As a share of the strongest expert's."""


class Model(ModelFile):
    """A set of experts, and all else that is needed to predict ratings with them.

    `load`, `save`, `predict` and `digest` are public. The other members serve needrate itself.
    """

    trained: "Model | None" = None
    """The model as it was published, if this one has a newer catalogue or newer sales."""
    _shares: Mapping[str, float] | None = None

    def predict(
        self,
        profiles: Iterable[Profile] | Any,
        *,
        product: object = None,
        products: Sequence[object] | None = None,
        top: int | None = None,
        reasons: int | None = DEFAULT_REASONS,
        history: Mapping[Any, object] | Sequence[Mapping[Any, object] | None] | None = None,
        exclude: Collection[object] | None = None,
        where: Mapping[str, object] | None = None,
        activity: Any = None,
        repeats: bool | None = None,
        rank_by: Literal["score", "satisfaction"] | None = None,
        list: ListKind | None = None,
        anchors: Collection[object] | None = None,
        offset: int | None = None,
        rules: Mapping[str, object] | None = None,
        passed_over: Mapping[Any, int] | None = None,
        slim: bool = False,
        placement: str | None = None,
        placements: str | PathLike[str] | None = None,
    ) -> list[dict[str, Any]]:
        """For each profile, the `unknown` and `predictions` fields of a prediction event.

        `profiles` is a list of dicts, or a pandas or Polars frame. The product is `product`, or
        else the one in the profile's product column. With neither, the best `top` of `products`,
        or of all products, are ranked. `reasons=None` gives every reason.

        The other arguments are as in a profile event. `history` and `activity` may also be lists,
        with one for each profile. `activity` may be a frame. `placement` names one in the TOML
        file `placements`, and its dates are judged by the clock.
        """
        if (top is not None and top < 1) or (reasons or 0) < 0:
            raise NeedrateError(
                f"top must be 1 or more and reasons 0 or more; got {top}, {reasons}"
            )
        asked = {"product": product, "products": products, "exclude": exclude, "where": where}
        asked |= {"top": top, "repeats": repeats, "rank_by": rank_by}
        asked |= {"list": list, "anchors": anchors, "offset": offset, "rules": rules}
        asked["passed_over"] = passed_over
        means = self.document.log_columns.kind_means
        events = profile_events(profiles, history, activity, means, **asked)
        recommender, options, answers = self.recommender, Options(reasons), []
        is_open = place(events, placement, placements)
        for event in events:
            recommender.check(event)
        seconds = recommender.seconds(events, options) if len(events) > 1 else [0.0] * len(events)
        for part in slices(events, seconds, lambda: SLICE_SECONDS):
            answers += as_events(self.answer(part, options), part, repeat(b""))
        decoded: Any = [_decode_answer(answer) for answer in answers]
        for answer in decoded if slim else ():
            whole = (msgspec.convert(each, Prediction) for each in answer["predictions"])
            answer["predictions"] = [msgspec.to_builtins(slim_prediction(each)) for each in whole]
        closed = {} if is_open else {"ignored": {CLOSED: 1}}
        return [answer | closed for answer in decoded]

    def answer(
        self, queries: Sequence[Query], options: Options, nows: Floats | None = None
    ) -> Answers:
        """`nows` has each query's time in Unix seconds, or NaN if it has none."""
        if self._usual and self._usual.are_all(queries, options):
            return self._usual.answer(queries, options, nows)
        return self.writer.write(self.recommender.recommend(queries, options, nows))

    @cached_property
    def catalogue(self) -> Catalogue:
        return self.document.catalogue()

    @cached_property
    def family(self) -> Callable[[str], str]:
        """Gives one name for every spelling and variant of a product, as training knew them."""
        if self.trained:
            return self.trained.family
        products = self.document.products
        return families(self.catalogue, products.parent_column if products else None)

    @cached_property
    def recommender(self) -> Recommender:
        ratings, threshold = self.document.ratings, self.document.recommend_at
        scale = Scale(
            ratings.labels, ratings.numbers(), ratings.satisfying(), threshold, ratings.of_returns
        )
        return Recommender(scale, self.catalogue, self._featurizer, self._scorer, self._chooser)

    @cached_property
    def writer(self) -> PredictionWriter:
        document = self.document
        listed = self.experts(_MOST_VALUES_IN_REASON)
        experts = [(each.expert.id, each.when, each.favours) for each in listed]
        columns = [attribute.column for attribute in document.attributes]
        on_choices = document.choices.experts if document.choices else ()
        whys = phrases([document.describe(e.when) for e in on_choices], document.ratings.of_returns)
        return PredictionWriter(self.catalogue, document.ratings.labels, columns, experts, whys)

    def prepared(self) -> Self:
        """With its parts built and its kernels loaded, so that its first batch need not wait."""
        warm()
        _ = self.recommender, self.writer, self._usual
        return self

    def updated(self, listings: Mapping[str, Listing]) -> Self:
        """A prepared copy with the same file and digest, which scores products as these say."""
        model: Self = type(self)(self.document)
        model.trained, model.digest = self.trained or self, self.digest
        catalogue, changed = self.catalogue.updated(listings)
        featurizer, moved = self._featurizer.updated(catalogue, changed)
        scorer = self._scorer.updated(featurizer, moved)
        model.catalogue, model._featurizer, model._scorer = catalogue, featurizer, scorer
        listed = np.unique(catalogue.lookup.codes(list(listings)))
        model._chooser = chooser = self._chooser and self._chooser.updated(catalogue, listed)
        model.recommender = self.recommender.updated(catalogue, featurizer, scorer, chooser, listed)
        model.writer = self.writer.updated(catalogue, changed)
        return model.prepared()

    def selling(self, shares: Mapping[str, float]) -> Self:
        """With the same file and digest, for a time when products have these shares of sales."""
        if not self._chooser or shares == self._shares:
            return self
        if not shares and not self._chooser.has_surges:
            return self
        model: Self = copy(self.prepared())
        model.trained, model._shares = self.trained or self, shares
        products, given = self.catalogue.lookup.codes(list(shares)), np.array([*shares.values()])
        model._chooser = self._chooser.selling(products[products >= 0], given[products >= 0])
        model.recommender = self.recommender.with_chooser(model._chooser)
        del model._usual
        return model.prepared()

    def to_json(self) -> bytes:
        return self.trained.to_json() if self.trained else super().to_json()

    def experts(self, most_values: int = 50) -> list[Listed]:
        """The strongest first. A longer set of values in a condition is cut short."""
        if not self.document.experts:
            return []
        document, experts = self.document, self._scorer.experts
        whens, labels = document.descriptions(most_values), document.ratings.labels
        shares = (experts.strengths / experts.strengths.max(initial=0)).tolist()
        favours = experts.terms.argmax(axis=1)
        return [
            Listed(document.experts[at], whens[at], labels[favoured], share)
            for at, favoured, share in zip(self._scorer.order, favours, shares, strict=True)
        ]

    def neighbours(self, position: int, count: int) -> list[tuple[int, float]]:
        """Positions and similarities of the products that the same customers like."""
        return self._scorer.neighbours(position, count)

    @cached_property
    def _featurizer(self) -> Featurizer:
        return Featurizer(self.document, self.catalogue)

    @cached_property
    def _chooser(self) -> Chooser | None:
        if not (choices := self.document.choices):
            return None
        return Chooser(self.document, choices, self.catalogue)

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.document, self._featurizer)

    @cached_property
    def _usual(self) -> UsualLists | None:
        parts = self.catalogue, self.recommender, self._scorer, self.writer
        return UsualLists(*parts, self._chooser) if self._chooser else None
