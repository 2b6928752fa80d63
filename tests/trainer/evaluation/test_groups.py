import math
from itertools import compress

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

from needrate.models import Model
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.evaluation.by_group import auc, by_group
from needrate.trainer.evaluation.outcomes import Outcomes
from support import books, catalogues
from support.books import EARLIER, LATER


def test_auc_is_the_mean_of_each_customers_own():
    random = np.random.default_rng(0)
    customers, is_glad = random.integers(-1, 60, 300), random.random(300) < 0.4
    scores = (random.random(300) + 0.3 * is_glad).round(1)
    each = [
        roc_auc_score(is_glad[rows], scores[rows])
        for rows in (customers == customer for customer in range(60))
        if len(set(is_glad[rows])) == 2
    ]
    assert auc(customers, scores, is_glad) == pytest.approx(np.mean(each))


def test_there_is_no_auc_unless_a_customer_gave_both_kinds_of_rating():
    assert (
        auc(np.array([0, 0, 1]), np.array([0.1, 0.2, 0.3]), np.array([True, True, False])) is None
    )


def test_ndcg_and_coverage_are_as_worked_by_hand():
    model = Model(
        catalogues.document(1, 40, with_history=True).model_copy(
            update={"customer_column": "customer"}
        )
    )
    rated = set(compress(model.catalogue.ids, model.catalogue.popularity))
    (answer,) = model.predict([{"age": 40}], history={"p1": 5}, top=40)
    listed = [one["product"] for one in answer["predictions"]]
    places = [at for at, name in enumerate(listed) if name in rated]
    first, second, disliked, missed = *places[:3], places[-1]
    assert second < 10 <= missed

    def rows(stars_by_product):
        person = {"customer": "ann", "age": 40}
        return books.table([person | {"item": k, "stars": v} for k, v in stars_by_product.items()])

    later = rows({listed[first]: 5, listed[second]: 4, listed[disliked]: 1, listed[missed]: 5})
    groups = by_group(Outcomes.on(model, Tables(later), rows({"p1": 5})))
    figures = groups["returning customers"]["needrate"]
    gained = 1 / math.log2(first + 2) + 1 / math.log2(second + 2)
    assert figures.ndcg == pytest.approx(gained / (1 + 1 / math.log2(3) + 1 / 2), abs=1e-4)
    assert figures.coverage == 10 / 40
    assert figures.auc == pytest.approx(2 / 3, abs=1e-4)


def test_each_groups_figures_are_those_of_its_rows_public_predictions():
    model, strangers = books.model(), {row["customer"] for row in LATER[:20]}
    earlier = [row for row in EARLIER if row["customer"] not in strangers]
    later = [*LATER, LATER[0] | {"book": "b239"}]
    tables = Tables(books.table(later), customers=books.TABLES["customers"])
    groups = by_group(Outcomes.on(model, tables, books.table(earlier)))

    rated, returning, wanted = {row["book"] for row in EARLIER}, books.histories(earlier), {}
    for row, prediction in zip(later, books.predictions(model, earlier, later), strict=True):
        group = "returning customers" if row["customer"] in returning else "new customers"
        pairs = wanted.setdefault(group if row["book"] in rated else "new products", [])
        pairs.append((int(float(row["stars"])), prediction))
    assert groups.keys() == wanted.keys() and len(groups) == 3
    for group, pairs in wanted.items():
        given, figures = [stars for stars, _ in pairs], groups[group]["needrate"]
        rmse = root_mean_squared_error(given, [one["expected"] for _, one in pairs])
        shares = np.array([[one["probabilities"][str(k)] for k in range(1, 6)] for _, one in pairs])
        loss = log_loss(given, shares / shares.sum(axis=1, keepdims=True), labels=range(1, 6))
        assert figures.rows == len(pairs)
        assert figures.rmse == pytest.approx(rmse, abs=2e-4)
        assert figures.log_loss == pytest.approx(loss, abs=0.01)
