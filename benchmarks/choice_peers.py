"""Other ways to rank products. Each yields its scores at a few settings, or none if the task lacks
what it needs.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from needrate.common.arrays import Floats

from .choice_tasks import TOP, Task

Trials = Iterator[tuple[str, Floats]]
"""A setting's name, and its (questions, products) scores."""

RULE_REACH = 5


class Choices:
    """A task's rows without its returns, with customers, questions and products numbered."""

    def __init__(self, task: Task) -> None:
        self.task = task
        asked = pd.DataFrame(
            entry | {"row": row}
            for row, question in enumerate(task.questions)
            for entry in question["activity"]
        )
        past = task.past.assign(row=pd.factorize(task.past["customer"])[0])
        tables = [table for table in (past, asked, task.products) if table is not None]
        self.products = pd.Index(pd.concat(table["product"] for table in tables).unique())
        self.past, self.asked = self._chosen(past), self._chosen(asked)

    def _chosen(self, rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows[rows["kind"] != "return"] if "kind" in rows else rows
        return rows.assign(column=self.products.get_indexer(rows["product"]))

    def past_matrix(self, rows: pd.DataFrame) -> sparse.csr_matrix:
        """(customers, products): 1 where some of these past rows have the pair."""
        return self._sums(rows, self.past["row"].max() + 1, 1).sign()

    def asked_matrix(self, rows: pd.DataFrame, weights: pd.Series | float = 1) -> sparse.csr_matrix:
        """(questions, products): the summed weights of these entries of activity."""
        return self._sums(rows, len(self.task.questions), weights)

    def _sums(
        self, rows: pd.DataFrame, count: int, weights: pd.Series | float
    ) -> sparse.csr_matrix:
        cells = np.full(len(rows), weights, np.float32), (rows["row"], rows["column"])
        return sparse.csr_matrix(cells, shape=(count, len(self.products)))

    def lists(self, scores: Floats) -> Iterator[list[str]]:
        """The best products that each question allows. Bestsellers break ties."""
        tie_breaks = 1e-12 * self.past_matrix(self.past).getnnz(axis=0)
        ids = self.products.tolist()
        columns = {product: column for column, product in enumerate(ids)}
        for question, row in zip(self.task.questions, scores, strict=True):
            had = [] if question["repeats"] else [e["product"] for e in question["activity"]]
            allowed = np.full(len(ids), "products" not in question)
            allowed[[columns[p] for p in question.get("products", ())]] = True
            allowed[[columns[p] for p in had + question.get("exclude", []) if p in columns]] = False
            costs = np.where(allowed, -(row + tie_breaks), np.inf)
            best = np.argpartition(costs, min(TOP, len(ids) - 1))[:TOP]
            yield [ids[column] for column in best[np.argsort(costs[best])] if allowed[column]]


def bestsellers(choices: Choices) -> Trials:
    """By the number of customers."""
    past, shape = choices.past, (len(choices.task.questions), len(choices.products))
    periods = {"ever": past}
    if "time" in past:
        age = (past["time"].max() - past["time"]) / np.ptp(past["time"])
        periods |= {f"last {share:.0%} of the time": past[age <= share] for share in (0.1, 0.02)}
    for name, rows in periods.items():
        yield name, np.broadcast_to(choices.past_matrix(rows).getnnz(axis=0), shape)


def most_bought(choices: Choices) -> Trials:
    """The customer's own."""
    if any(question["repeats"] for question in choices.task.questions):
        for decay in (1, 0.99, 0.7):
            yield f"decay {decay}", _recent(choices, decay).toarray()


def _recent(choices: Choices, decay: float) -> sparse.csr_matrix:
    """Each entry of activity counts `decay` times as much as the next."""
    steps_back = choices.asked.groupby("row").cumcount(ascending=False)
    return choices.asked_matrix(choices.asked, decay**steps_back)


def als(choices: Choices) -> Trials:
    from implicit.cpu.als import AlternatingLeastSquares

    past, asked = choices.past_matrix(choices.past), choices.asked_matrix(choices.asked).sign()
    for factors, penalty, alpha in (32, 10, 1), (128, 50, 4), (128, 30, 30):
        model = AlternatingLeastSquares(factors, penalty, alpha, num_threads=1, random_state=0)
        model.fit(past, show_progress=False)
        tastes = model.recalculate_user(np.arange(asked.shape[0]), asked)
        yield f"{factors} factors, λ {penalty}, α {alpha}", tastes @ model.item_factors.T


def neighbours(choices: Choices) -> Trials:
    from implicit.nearest_neighbours import BM25Recommender, CosineRecommender, TFIDFRecommender

    past, asked = choices.past_matrix(choices.past), choices.asked_matrix(choices.asked).sign()
    for learner in CosineRecommender, TFIDFRecommender, BM25Recommender:
        model = learner(K=100, num_threads=1)
        model.fit(past.astype(float), show_progress=False)
        yield learner.__name__.removesuffix("Recommender"), (asked @ model.similarity).toarray()


def ease(choices: Choices) -> Trials:
    return _ease(choices, choices.past, choices.asked)


def ease_on_liked(choices: Choices) -> Trials:
    if satisfied := choices.task.satisfied:
        past, asked = (r[r["rating"].isin(satisfied)] for r in (choices.past, choices.asked))
        yield from _ease(choices, past, asked)


def _ease(choices: Choices, past: pd.DataFrame, asked: pd.DataFrame) -> Trials:
    """Steck, 2019: each product's ridge regression on all the others."""
    sold = np.unique(past["column"])
    chosen, given = choices.past_matrix(past)[:, sold], choices.asked_matrix(asked).sign()
    for penalty in 30, 100, 300:
        gram = (chosen.T @ chosen).toarray()
        gram[np.diag_indices(len(sold))] += penalty
        weights = linalg.inv(gram, overwrite_a=True, assume_a="pos")
        weights /= -weights.diagonal()
        np.fill_diagonal(weights, 0)
        scores = np.zeros(given.shape, np.float32)
        scores[:, sold] = given[:, sold] @ weights
        yield f"λ {penalty}", scores


def next_product_rules(choices: Choices) -> Trials:
    """How often a product follows another within a few steps, weighted by one over the distance."""
    if "time" not in choices.past:
        return
    past = choices.past.sort_values("time", kind="stable")
    follows = sparse.csr_matrix((len(choices.products),) * 2)
    for distance in range(1, RULE_REACH + 1):
        before = past.groupby("row")["column"].shift(distance).dropna().astype(int)
        cells = np.full(len(before), 1 / distance), (before, past["column"][before.index])
        follows += sparse.csr_matrix(cells, shape=follows.shape)
    for decay in 0, 0.7, 0.99:
        yield f"decay {decay}", (_recent(choices, decay) @ normalize(follows, "l1")).toarray()


def titles(choices: Choices) -> Trials:
    """The summed TF-IDF cosine between a title and those of the customer's products."""
    table = choices.task.products
    if table is None or "title" not in table:
        return
    texts = table.set_index("product")["title"].reindex(choices.products, fill_value="")
    words = TfidfVectorizer(ngram_range=(1, 2), dtype=np.float32).fit_transform(texts)
    cosines = (words @ words.T).toarray()
    for power, decay in (1, 1), (2, 1), (2, 0.99):
        yield f"power {power}, decay {decay}", _recent(choices, decay) @ cosines**power


PEERS = {
    "bestsellers": bestsellers,
    "most-bought": most_bought,
    "als": als,
    "neighbours": neighbours,
    "ease": ease,
    "ease-liked": ease_on_liked,
    "rules": next_product_rules,
    "titles": titles,
}
