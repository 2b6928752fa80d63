"""A trained model: load it, save it, ask it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

from .catalogue import Catalogue
from .file import ModelFile
from .listings import Listing
from .predictor import Predictor
from .profiles import Profile
from .queries import DEFAULT_REASONS, DEFAULT_TOP


class Model(ModelFile):
    """A set of experts, and all else that is needed to predict ratings with them.

    `load`, `save`, `predict` and `digest` are public. The other members serve needrate itself.
    """

    trained: "Model | None" = None
    """The model as it was published, if this one has a newer catalogue."""

    def predict(
        self,
        profiles: Iterable[Profile] | Any,
        *,
        product: object = None,
        products: Sequence[object] | None = None,
        top: int = DEFAULT_TOP,
        reasons: int | None = DEFAULT_REASONS,
        history: Mapping[Any, object] | Sequence[Mapping[Any, object] | None] | None = None,
        exclude: Collection[object] | None = None,
        where: Mapping[str, object] | None = None,
    ) -> list[dict[str, Any]]:
        """For each profile, the `unknown` and `predictions` fields of a prediction event.

        `profiles` is a list of dicts, or a pandas or Polars frame. The product is `product`, or
        else the one in the profile's product column. With neither, the best `top` of `products`,
        or of all products, are ranked. `reasons=None` gives every reason.

        `history`, `exclude` and `where` are as in a profile event. `history` may also be a list,
        with one for each profile.
        """
        # The one import against the layers: this is a public way into the scoring pipeline.
        from needrate.scoring.python_api import predict_profiles

        asked = {"product": product, "products": products, "exclude": exclude, "where": where}
        return predict_profiles(self, profiles, reasons, top, history, asked)

    @property
    def catalogue(self) -> Catalogue:
        return self.predictor.catalogue

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.document)

    def updated(self, listings: Mapping[str, Listing]) -> Self:
        """A copy with the same file and digest, which scores products as these say."""
        model = type(self)(self.document)
        model.trained, model.digest = self.trained or self, self.digest
        model.predictor = self.predictor.updated(listings)
        return model
