"""The sources of evidence: for each product, the others that choosing it speaks for."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import linalg, sparse

from needrate.common.arrays import Flags, Floats, Integers, Positions, SingleTable
from needrate.common.kinds import DISLIKE, PURCHASE, RETURN
from needrate.common.lookup import UNKNOWN
from needrate.models.choices.terms import Terms
from needrate.trainer.linear_algebra import SparseRows, leading_directions

from . import kernels
from .sales import HALF_LIVES, Picks
from .timeline import Timeline

Sparse = Any

_MOST_NEIGHBOURS = 200
_MOST_CELLS = 3_000_000
_CELLS_FOR_EACH = 10_000
"""In a larger catalogue, not every product gets all its merged neighbours."""
_MOST_REGRESSED = 5000
_PENALTY, _PENALTY_BY_CUSTOMER = 100, 1 / 3
_MOST_FACTORED = 15_000
_FACTORS = 128
_NEXT_STEPS = np.array([0, 1, 1 / 2, 1 / 3, 1 / 4, 1 / 5], np.float32)
_ROWS_AT_ONCE = 500


def quotas_of(customers: Floats, most: int, cells: int) -> Integers:
    """How many neighbours each product may have. If not all fit, the most chosen get more."""
    shares, scale = np.sqrt(customers + 0.1), float(10 * most)
    while (quotas := np.minimum(scale * shares, most).astype(np.intp)).sum() > cells:
        scale *= 0.9
    return np.where(quotas < 3, 0, np.minimum(quotas, len(quotas)))


def sources_of(
    timeline: Timeline, picks: Picks, terms: Terms, span: float | None
) -> dict[str, Sparse]:
    """Each is scaled so that a product's nearest neighbour has about 1."""
    customers = np.bincount(picks.products, picks.weights, len(terms.counts)).astype(np.float64)
    quotas = quotas_of(customers, _MOST_NEIGHBOURS, _MOST_CELLS)
    sources = {}
    for name, source in _unscaled(timeline, picks, terms, span, quotas):
        nearest = abs(source).max(axis=1).toarray().ravel()
        weights = (customers + 0.01) * (nearest > 0)
        sources[name] = source / np.float32(np.average(nearest, weights=weights + 1e-12) or 1)
    return sources


def _unscaled(
    timeline: Timeline, picks: Picks, terms: Terms, span: float | None, quotas: Integers
) -> Iterator[tuple[str, Sparse]]:
    def matrix(weights: Floats) -> Sparse:
        return _matrix(picks.customers, picks.products, weights, len(quotas))

    chosen = matrix(picks.weights)
    yield "regression", _regression(chosen, quotas)
    if 0 < picks.is_best.mean() < 0.9:
        yield (
            "regression on the best",
            _regression(matrix(picks.is_best.astype(np.float64)), quotas),
        )
    yield "factors", _factors(chosen, quotas)
    yield "walk", _walk(chosen, chosen, quotas)
    yield "cosine", _walk(chosen, chosen, quotas, 0.5, 0.5, 0.5)
    if span:
        recent = matrix(picks.decayed(span * HALF_LIVES["long trend"]) + 1e-4 * picks.weights)
        yield "recent walk", _walk(chosen, recent, quotas)
    yield from _of_steps(timeline, _sums(chosen, 0), quotas)
    if len(terms.terms):
        vectors = word_vectors(terms)
        yield "near words", _strongest(vectors, vectors.T, quotas // 2, power=3)


def word_vectors(terms: Terms) -> Sparse:
    """Shape (products, terms). The dot product of two rows is their cosine."""
    vectors = _matrix(terms.owners, terms.terms, terms.weights, len(terms.vocabulary.terms))
    vectors.resize(len(terms.counts), vectors.shape[1])
    return vectors


def merged(
    sources: SparseRows, weights: Floats, worth: Floats, customers: Floats, most: int
) -> tuple[Positions, Positions, SingleTable]:
    """Each product's count of neighbours, those, and their strengths in each channel.

    `weights` is by source and channel. `worth` is by product and channel, and picks the `most`.
    """
    quotas = quotas_of(customers, most, most * _CELLS_FOR_EACH)
    counts, products = np.zeros(len(quotas), np.int32), np.empty(quotas.sum(), np.int32)
    strengths = np.empty((len(products), worth.shape[1]), np.float32)
    by_source, by_product = (np.ascontiguousarray(each, np.float32) for each in (weights, worth))
    kernels.merge(sources, by_source, by_product, quotas, counts, products, strengths)
    return counts, products[: counts.sum()], strengths[: counts.sum()]


def often_together(
    timeline: Timeline, customers: Floats, first: Integers, second: Integers
) -> Flags:
    """By pair of products, whether three customers or more surely had both in one order."""
    actions, quotas = timeline.actions, quotas_of(customers, _MOST_NEIGHBOURS, _MOST_CELLS)
    weights = _weights(timeline) * ((actions.orders != UNKNOWN) & (actions.kinds == PURCHASE))
    if not len(first) or not weights.any():
        return np.zeros(0, bool)
    orders = _matrix(timeline.steps, actions.products, weights, len(quotas))
    return np.asarray(_strongest(orders.T, orders, quotas)[first, second] > 2.01)


def _weights(timeline: Timeline) -> Floats:
    """By action. However often one customer chooses two products together, that counts once."""
    actions = timeline.actions
    is_choice = (actions.kinds != RETURN) & (actions.kinds != DISLIKE)
    weights: Floats = is_choice / np.sqrt(np.bincount(actions.pairs)[actions.pairs])
    return weights


def _of_steps(
    timeline: Timeline, customers: Floats, quotas: Integers
) -> Iterator[tuple[str, Sparse]]:
    actions, steps, weights = timeline.actions, timeline.steps, _weights(timeline)
    if (in_orders := weights * (actions.orders != UNKNOWN)).any():
        orders = _matrix(steps, actions.products, in_orders, len(quotas))
        yield "same order", _walk(orders, orders, quotas)
        if timeline.end is not None:
            ages = np.nan_to_num(np.nanmax(actions.times) - actions.times, nan=np.inf)
            in_orders *= 0.5 ** (ages / timeline.span / HALF_LIVES["long trend"]) + 1e-4
            recent = _matrix(steps, actions.products, np.sqrt(in_orders * weights), len(quotas))
            yield "same order lately", _walk(recent, recent, quotas, 0.5, 0.5, 0.5)
        if np.diff(orders.indptr).max() > 1:
            yield "regression on orders", _regression(orders, quotas)
        del orders, in_orders
    if timeline.end is not None:
        by_step = _matrix(steps, actions.products, weights, len(quotas))
        by_step = _scaled(by_step, np.maximum(np.diff(by_step.indptr), 1) ** -0.5, 1)
        owners = actions.owners[np.diff(steps, prepend=-1) > 0]
        for name, direction in ("next", 1), ("previous", -1):
            ordered = by_step[::direction]
            left = _scaled(ordered, 1, (customers + 2) ** -0.7).T
            right = _scaled(ordered, 1, (customers + 1) ** -0.3)
            yield name, _strongest(left, right, quotas, owners[::direction], _NEXT_STEPS)


def _regression(chosen: Sparse, quotas: Integers) -> Sparse:
    """EASE (Steck, 2019): each of the most chosen products, regressed on all the others.

    A commoner product has a larger penalty, as dropout would give it (Steck, 2020).
    """
    common = _commonest(chosen, _MOST_REGRESSED)
    if len(common) < 2:
        return _of_dense(np.zeros, common[:0], quotas)
    sizes = np.maximum(_sums(columns := chosen[:, common], 1), 1)
    # One who chooses everything says less about what goes with what.
    columns = _scaled(columns, (sizes / np.average(sizes, weights=sizes)) ** -0.2, 1)
    gram = (columns.T @ columns).toarray(order="F")
    np.fill_diagonal(gram, gram.diagonal() * (1 + _PENALTY_BY_CUSTOMER) + _PENALTY)
    factor, _ = linalg.lapack.spotrf(gram, overwrite_a=True)
    upper, _ = linalg.lapack.spotri(factor, overwrite_c=True)
    diagonal = upper.diagonal().copy()
    return _of_dense(lambda rows: (upper[rows] + upper[:, rows].T) / -diagonal, common, quotas)


def _factors(chosen: Sparse, quotas: Integers) -> Sparse:
    """A truncated SVD, which also links products that no one customer chose both of."""
    common = _commonest(chosen, _MOST_FACTORED)
    if len(common) < 8:
        return _of_dense(np.zeros, common[:0], quotas)
    columns = chosen[:, common]
    damping = (_sums(columns, 0) + 1) ** -0.35
    columns = _scaled(columns, np.maximum(_sums(columns, 1), 1) ** -0.5, damping)
    sizes, vectors = leading_directions(
        columns.T @ columns if columns.shape[0] > 100_000 else columns,
        min(_FACTORS, len(common) // 4),
        passes=3,
    )
    sizes = np.sqrt(sizes) if columns.shape[0] > 100_000 else sizes
    left = (vectors * damping).T.astype(np.float32)
    right = (vectors * sizes[:, None] / damping).astype(np.float32)
    return _of_dense(lambda rows: np.maximum(left[rows] @ right, 0), common, quotas)


def _walk(
    out: Sparse, back: Sparse, quotas: Integers, start: float = 1, via: float = 1, end: float = 0.4
) -> Sparse:
    """RP3beta (Paudel and others, 2016): from a product, to who chose it, to what else they chose.

    Each of the three is damped by its number of links, to the given power.
    """
    left = _scaled(out, 1, np.maximum(_sums(out, 0), 1) ** -start).T
    by_row, by_column = np.maximum(_sums(out, 1), 1), np.maximum(_sums(back, 0), 1)
    return _strongest(left, _scaled(back, by_row**-via, by_column**-end), quotas)


def _strongest(
    left: Sparse,
    right: Sparse,
    quotas: Integers,
    owners: Integers | None = None,
    lags: Any = _NEXT_STEPS[1:2],
    power: float = 1,
) -> Sparse:
    owners = np.arange(right.shape[0]) if owners is None else np.ascontiguousarray(owners, np.intp)
    found = SparseRows(
        np.zeros(len(quotas) + 1, np.intp),
        np.empty(quotas.sum(), np.int32),
        np.empty(quotas.sum(), np.float32),
    )
    kernels.strongest(SparseRows.of(left), SparseRows.of(right), owners, lags, quotas, found)
    starts, columns, values = found
    cells = values[: starts[-1]] ** power, columns[: starts[-1]], starts
    return sparse.csr_array(cells, shape=(len(quotas),) * 2)


def _of_dense(block: Callable[[Any], Any], common: Integers, quotas: Integers) -> Sparse:
    """The largest cells of a matrix over the `common` products, which is made in blocks of rows."""
    parts = [(np.zeros(0, np.float32), common[:0], common[:0])]
    for start in range(0, len(common), _ROWS_AT_ONCE):
        values = block(slice(start, start + _ROWS_AT_ONCE))
        rows = np.arange(len(values))
        values[rows, start + rows] = 0
        sizes = np.abs(values)
        kept = np.minimum(quotas[common[start + rows]], len(common) - 1)
        rows, columns = np.nonzero(sizes > np.sort(sizes)[rows, -1 - kept][:, None])
        parts.append((values[rows, columns], common[start + rows], common[columns]))
    values, *cells = map(np.concatenate, zip(*parts, strict=True))
    return sparse.csr_array((values, cells), shape=(len(quotas),) * 2, dtype=np.float32)


def _matrix(rows: Integers, columns: Integers | Positions, weights: Floats, width: int) -> Sparse:
    cells, height = (rows.astype(np.int32), columns.astype(np.int32)), rows.max(initial=-1) + 1
    matrix = sparse.csr_array((weights.astype(np.float32), cells), shape=(height, width))
    matrix.eliminate_zeros()
    return matrix


def _scaled(matrix: Sparse, by_row: Any, by_column: Any) -> Sparse:
    rows = np.broadcast_to(np.float32(by_row), matrix.shape[:1]).repeat(np.diff(matrix.indptr))
    columns = np.broadcast_to(np.float32(by_column), matrix.shape[1:])[matrix.indices]
    return sparse.csr_array(
        (matrix.data * rows * columns, matrix.indices, matrix.indptr), matrix.shape
    )


def _sums(matrix: Sparse, axis: int) -> Floats:
    return np.asarray(matrix.sum(axis=axis, dtype=np.float64))


def _commonest(chosen: Sparse, most: int) -> Integers:
    customers = _sums(chosen, 0)
    common = np.argsort(-customers, kind="stable")[:most]
    return np.sort(common[customers[common] > 1])
