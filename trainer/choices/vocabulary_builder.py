"""Finds the terms of a catalogue, and what each says about a product that has not sold yet."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from needrate.common.arrays import Floats
from needrate.common.values import as_numbers
from needrate.models.attributes import Attribute, Number, Tag
from needrate.models.choices.shelf import cells_of
from needrate.models.choices.terms import Reading, Terms, Vocabulary, terms_in
from needrate.recommend.catalogue import TITLE, Catalogue
from needrate.trainer.linear_algebra import ridge

_MOST_TERMS = 200_000
_MOST_SHARERS = 5000
"""A commoner term would cost every list much time, and says little."""
_RANGES = 8
_SAMPLE = 5000
_FEWEST_SOLD = 20


def terms_of(catalogue: Catalogue, attributes: Mapping[str, Sequence[Attribute]]) -> Terms:
    columns = [*[TITLE] * bool(catalogue.titles), *catalogue.columns, *catalogue.details]
    cells = cells_of(catalogue, columns, range(len(catalogue)))
    readings = {name: _reading(name, cells[name], attributes.get(name, ())) for name in columns}
    counts = Counter[str]()
    for start in range(0, len(catalogue), _SAMPLE):
        some = {name: column[start : start + _SAMPLE] for name, column in cells.items()}
        for terms in terms_in(readings, some):
            counts.update(terms)
    shared = [term for term, count in counts.items() if 1 < count < len(catalogue)]
    kept = sorted(sorted(shared, key=lambda term: (-counts[term], term))[:_MOST_TERMS])
    sharers = np.array([counts[term] for term in kept])
    rarities = (1 + np.log((1 + len(catalogue)) / (1 + sharers))) * (sharers <= _MOST_SHARERS)
    vocabulary = Vocabulary(
        readings=readings,
        terms=tuple(kept),
        rarities=rarities.round(2),
        effects=np.zeros((len(kept), 2)),
        intercepts=(0, 0),
    )
    return vocabulary.read(cells, len(catalogue))


def with_effects(terms: Terms, sales: Mapping[str, Floats]) -> Terms:
    """By ridge regression, over the products that have been chosen."""
    sold = np.flatnonzero(sales["customers"])
    if len(sold) < _FEWEST_SOLD or not len(terms.terms):
        return terms
    shape = len(terms.counts), len(terms.vocabulary.terms)
    shares = sparse.csr_array((terms.shares, (terms.owners, terms.terms)), shape)
    targets = np.array([np.log1p(sales["customers"]), np.sqrt(3 * sales["trend"])]).T
    effects, intercepts = ridge(shares[sold], targets[sold], penalty=2)
    fields = {"effects": effects.round(3) + 0.0, "intercepts": tuple(intercepts.round(3).tolist())}
    return replace(terms, vocabulary=terms.vocabulary.model_copy(update=fields))


def _reading(name: str, cells: Sequence[str], attributes: Sequence[Attribute]) -> Reading:
    given = [cell for cell in cells[:: len(cells) // _SAMPLE + 1] if cell]
    first = attributes[0] if attributes else None
    if isinstance(first, Tag):
        return Reading(kind="tags", separator=first.separator)
    numbers = as_numbers(given)
    if isinstance(first, Number) and not np.isnan(numbers).all():
        cuts = np.nanquantile(numbers, np.arange(1, _RANGES) / _RANGES, method="lower")
        return Reading(kind="number", cuts=tuple(np.unique(cuts).tolist()))
    if name == TITLE or sum(cell.count(" ") for cell in given) > 3 * len(given):
        return Reading(kind="words")
    is_listed = sum(cell[0] == "[" or "|" in cell for cell in given) > len(given) / 4
    return Reading(kind="tags" if is_listed else "value")
