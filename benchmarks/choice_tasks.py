"""A task is a past to learn from, and questions about what customers chose next."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

TOP = 10
HELD_BACK_SHARE = 0.2
_IDS = {"customer": str, "product": str, "order": str}

Question = dict[str, Any]
"""`activity`, `repeats`, `wanted` and `disliked`, and perhaps `products` or `exclude`."""


@dataclass(frozen=True)
class Task:
    name: str
    past: pd.DataFrame
    """Columns customer and product, and perhaps kind, time (in seconds), order and rating."""
    questions: list[Question]
    products: pd.DataFrame | None = None

    @classmethod
    def read(cls, folder: Path) -> Self:
        lines = (folder / "questions.jsonl").read_text().splitlines()
        table = folder / "products.csv"
        return cls(
            folder.name,
            pd.read_csv(folder / "past.csv", dtype=_IDS),
            [json.loads(line) for line in lines],
            pd.read_csv(table, dtype=str, keep_default_na=False) if table.exists() else None,
        )

    @property
    def satisfied(self) -> list[float]:
        """4 and 5 of five, or 8 to 10 of ten."""
        if "rating" not in self.past:
            return []
        scale = np.unique(self.past["rating"].dropna())
        return scale[scale > 0.7 * scale[-1]].tolist()

    def figures(self, lists: Iterable[Sequence[str]]) -> dict[str, float]:
        """Given a list for each question. Regret is NaN if no product is disliked."""
        discounts = 1 / np.log2(np.arange(TOP) + 2)
        ndcgs, liked, disliked = [], 0, 0
        for question, listed in zip(self.questions, lists, strict=True):
            hits = [at for at, product in enumerate(listed) if product in question["wanted"]]
            ndcgs.append(discounts[hits].sum() / discounts[: len(question["wanted"])].sum())
            liked += len(hits)
            disliked += sum(product in question["disliked"] for product in listed)
        has_dislikes = any(question["disliked"] for question in self.questions)
        return {
            "NDCG@10": np.mean(ndcgs),
            "error": np.std(ndcgs, ddof=1) / np.sqrt(len(ndcgs)),
            "regret": disliked / max(liked + disliked, 1) if has_dislikes else np.nan,
        }


def funnel_tasks(table: Path) -> list[Task]:
    """The same held-back purchases, to be found from purchases alone and from every kind."""
    log = pd.read_csv(table, dtype=_IDS)
    pairs = log.groupby(["customer", "product"]).ngroup()
    is_held = (np.random.default_rng(0).random(pairs.max() + 1) < HELD_BACK_SHARE)[pairs]
    past, bought = log[~is_held], log[is_held & (log["kind"] == "purchase")]
    wanted = bought.groupby("customer")["product"].unique()

    def task(name: str, kinds: Iterable[str]) -> Task:
        questions = [
            {
                "activity": rows[rows["kind"].isin(kinds)][["product", "kind"]].to_dict("records"),
                "repeats": False,
                # The cut leaves no viewed product to be wanted, so neither task may list one.
                "exclude": list(rows["product"].unique()),
                "wanted": list(wanted[customer]),
                "disliked": [],
            }
            for customer, rows in past[past["customer"].isin(wanted.index)].groupby("customer")
        ]
        return Task(name, past[past["kind"].isin(kinds)], questions)

    return [task("funnel-purchases", ["purchase"]), task("funnel-all", log["kind"].unique())]
