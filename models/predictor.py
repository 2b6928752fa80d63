"""Answers a batch of queries with arrays: finds their products, and fuses the evidence."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from .attributes import UNKNOWN, UNSEEN, Floats, Integers
from .catalogue import Catalogue
from .decisions import Decider
from .document import Document
from .features import Featurizer
from .fusion import Fused, Fusion
from .fusion_fitted import MultipliedEvidence
from .fusion_paper import EvidentialReasoning
from .queries import DEFAULT_TOP, Inputs, Predictions, Query
from .values import to_text

# Rows are fused in chunks of about this many rows times experts, to bound the memory.
_CHUNK_CELLS = 1 << 19
_NAME_SECONDS = 2e-6


class Predictor:
    def __init__(self, document: Document) -> None:
        self.catalogue = Catalogue.of(document)
        self.featurizer = Featurizer(document, self.catalogue)
        rule = EvidentialReasoning if document.method == "paper" else MultipliedEvidence
        self.fusion: Fusion = rule(document)
        self.decider = Decider(document)
        self._chunk_rows = max(64, _CHUNK_CELLS // max(len(document.experts), 128))
        self._product_names = np.array(self.catalogue.ids, object)

    def fuse(
        self, levels: Integers, products: Integers, current: Integers | None = None
    ) -> Iterator[Fused]:
        """Fuse the rows that `Featurizer.rows` makes of these, a chunk at a time."""
        for start in range(0, max(len(levels), 1), self._chunk_rows):
            chunk = slice(start, start + self._chunk_rows)
            own = None if current is None else current[chunk]
            yield self.fusion.fuse(self.featurizer.rows(levels[chunk], products[chunk], own))

    def predict(self, queries: Sequence[Query]) -> Predictions:
        """A query about more products than its `top` gets rows for a shortlist of the best."""
        codes = self.featurizer.codes([query.profile for query in queries])
        levels = np.maximum(codes, UNKNOWN)
        named, listed = self._named(queries)
        if listed.min(initial=0) >= 0:
            owners, products = np.arange(len(queries)), listed
            names = self._product_names[listed].tolist()
        else:
            wanted = list(map(self._shortlist, queries, named, levels))
            owners = np.repeat(np.arange(len(queries)), list(map(len, wanted)))
            names, products = self._look_up(list(chain.from_iterable(wanted)))
            levels = levels[owners]
        fused = Fused.joined(list(self.fuse(levels, products)))
        inputs = self._inputs(codes, listed, owners, products)
        return Predictions(inputs, owners, products, names, fused)

    def seconds(self, queries: Sequence[Query]) -> Floats:
        """Roughly how long each query will take, which follows from its number of products."""
        named, listed = self._named(queries)
        rows = np.ones(len(queries))
        for at in np.flatnonzero(listed == UNKNOWN).tolist():
            if not to_text(named[at]):
                rows[at] = len(queries[at].products or self.catalogue)
        return rows * (self.fusion.row_seconds + _NAME_SECONDS)

    def _named(self, queries: Sequence[Query]) -> tuple[Sequence[object], Integers]:
        """The one product that each query names, if any, and its code."""
        named = [query.product for query in queries]
        if (column := self.catalogue.column) is None:
            return named, np.full(len(named), UNKNOWN)
        codes = self.catalogue.lookup.codes(named)
        if (codes == UNKNOWN).any():
            (own,) = self.featurizer.columns([one.profile for one in queries], [column])
            named = [
                in_profile if code == UNKNOWN and query.products is None else query.product
                for query, code, in_profile in zip(queries, codes.tolist(), own, strict=True)
            ]
            codes = self.catalogue.lookup.codes(named)
        return named, codes

    def _shortlist(self, query: Query, named: object, levels: Integers) -> Sequence[str]:
        """The products to predict for. A model without products may be asked about ""."""
        if name := to_text(named):
            return (name,)
        if query.products is not None:
            names, _ = self._look_up([to_text(name) for name in query.products])
            candidates: Sequence[str] = [name for name in dict.fromkeys(names) if name]
        else:
            candidates = self.catalogue.ids or ("",)
        top = query.top or DEFAULT_TOP
        return candidates if len(candidates) <= top else self._best(candidates, levels, top)

    def _best(self, candidates: Sequence[str], levels: Integers, top: int) -> list[str]:
        names, products = self._look_up(candidates)
        repeated = np.broadcast_to(levels, (len(names), len(levels)))
        chunks = [fused.probabilities for fused in self.fuse(repeated, products)]
        satisfaction = self.decider.satisfaction(np.concatenate(chunks))
        best = sorted(zip((-satisfaction).tolist(), map(str, names), strict=True))[:top]
        return [name for _, name in best]

    def _look_up(self, given: Sequence[str]) -> tuple[list[str | None], Integers]:
        """Each product's name, as training spelled it if it was there, and its level."""
        levels = np.maximum(self.catalogue.lookup.codes(given), UNKNOWN)
        names = [
            name or None if level == UNKNOWN else self.catalogue.ids[level]
            for name, level in zip(given, levels.tolist(), strict=True)
        ]
        return names, levels

    def _inputs(
        self, codes: Integers, named: Integers, owners: Integers, products: Integers
    ) -> Inputs:
        """`named` has the code of each query's one product, or UNKNOWN for a ranking."""
        featurizer, is_id = self.featurizer, self.featurizer.is_id
        all_listed = np.bincount(owners, products == UNKNOWN, len(codes)) == 0
        unknown = (codes <= UNKNOWN) & ~featurizer.supplied(all_listed)
        unseen = unknown & (codes == UNSEEN)
        if self.catalogue:
            unknown[:, is_id] = unseen[:, is_id] = ~all_listed[:, None]
            codes[:, is_id] = UNSEEN
            featurizer.fill_in(codes, np.maximum(named, UNKNOWN))
            codes[np.ix_(named == UNKNOWN, featurizer.of_product)] = UNKNOWN
        if len(featurizer.names) < len(is_id):
            _, firsts = np.unique(featurizer.column_of, return_index=True)
            unknown, unseen = unknown[:, firsts], unseen[:, firsts]
        return Inputs(codes, unknown, unseen)
