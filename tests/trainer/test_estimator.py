import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from needrate.sandbox import bookshop, laptops
from needrate.trainer import RatingClassifier
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.settings import Settings
from needrate.trainer.training import train

pytestmark = pytest.mark.usefixtures("brief_search")

TABLE = laptops.ratings(600, seed=1)
X = pd.DataFrame(TABLE.columns)
Y = X.pop("Rating")


def quick(max_experts=3, **options):
    return RatingClassifier(measure=False, max_experts=max_experts, **options)


@pytest.fixture
def fitted():
    return quick().fit(X, Y)


@parametrize_with_checks([quick(), quick(max_experts=None, method="paper")])
def test_it_passes_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_learns_the_model_that_train_does():
    options = {"product": "Laptop", "satisfied": ["Good"], "max_experts": 3}
    model = RatingClassifier(**options).fit(X, Y).model_
    assert model.to_json() == train(TABLE, Settings(rating="Rating", **options)).to_json()


def test_it_works_in_a_pipeline_a_grid_search_and_cross_validation():
    steps = make_pipeline(FunctionTransformer(lambda frame: frame.drop(columns="Age")), quick())
    grid = {"ratingclassifier__max_experts": [1, 12]}
    search = GridSearchCV(steps, grid, cv=2, scoring="neg_log_loss").fit(X, Y)
    assert search.best_params_ == {"ratingclassifier__max_experts": 12}
    commonest = Y.value_counts(normalize=True).max()
    assert cross_val_score(quick(max_experts=12), X, Y, cv=2).min() > commonest + 0.1


@pytest.mark.parametrize(
    "labels", [(10, 2, 1), (1.5, 0.5, 4.0), (True, False, True), (" b", "a ", "C")], ids=str
)
def test_labels_come_back_as_they_were_given(labels):
    y = Y.map(dict(zip(["Good", "Poor", "Average"], labels, strict=True))).to_numpy()
    classifier = quick(max_experts=8).fit(X, y)
    predicted = classifier.predict(X)
    assert classifier.classes_.tolist() == sorted(set(labels))
    assert predicted.dtype == y.dtype
    assert (predicted == y).mean() > 0.55


def test_columns_are_matched_by_name(fitted):
    shuffled = X[X.columns[::-1]].rename(columns=str.upper).assign(extra=1)
    assert (fitted.predict_proba(shuffled) == fitted.predict_proba(X)).all()


def test_a_missing_column_is_unknown_and_named_in_a_warning(fitted):
    with pytest.warns(UserWarning, match="X lacks Use"):
        without = fitted.predict_proba(X.drop(columns="Use"))
    assert (without == fitted.predict_proba(X.assign(Use=None))).all()


def test_every_kind_of_frame_and_gap_gives_one_model():
    gaps = np.arange(len(X)) % 7 == 0
    frame = X.assign(Spend=np.arange(len(X)) % 13, Use=X["Use"].mask(gaps))
    frame["Spend"] = frame["Spend"].mask(gaps)
    y = Y.mask(np.arange(len(X)) % 50 == 0)
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    labels = y.astype(object).where(y.notna(), None).tolist()
    forms = [
        (frame, y),
        (frame.convert_dtypes().astype({"Use": "category"}), y.convert_dtypes()),
        (pl.DataFrame(records), pl.Series("Rating", labels)),
        (records, y),
    ]
    assert len({quick(max_experts=8).fit(*form).model_.digest for form in forms}) == 1


def test_score_leaves_out_rows_with_no_rating(fitted):
    gaps = np.arange(len(Y)) % 3 == 0
    expected = (fitted.predict(X) == Y)[~gaps].mean()
    for labels in Y.mask(gaps), pl.Series(np.where(gaps, None, Y).tolist()):
        assert fitted.score(X, labels) == pytest.approx(expected)


def test_a_frame_is_taken_by_position_after_fitting_on_an_array():
    classifier = quick(max_experts=8).fit(X.to_numpy(), Y)
    with pytest.warns(UserWarning, match="fitted without feature names"):
        assert (classifier.predict_proba(X) == classifier.predict_proba(X.to_numpy())).all()


def test_a_lazy_frame_is_taken(fitted):
    lazy = pl.DataFrame(X.to_dict("list")).lazy()
    assert (quick().fit(lazy, Y).predict_proba(lazy) == fitted.predict_proba(X)).all()


def test_it_takes_a_shops_three_tables_as_train_does():
    ratings, products, customers = bookshop.tables(600, seed=0).values()
    options = {"product": "book", "customer": "customer", "time": "time", "tags": ["genres"]}
    options |= {"scale": list("123456"), "max_experts": 4}
    frame = pd.DataFrame(ratings.columns)
    stars = frame.pop("stars")
    sides = {
        "product_table": pl.DataFrame(products.columns),
        "customer_table": customers.to_dicts(),
    }
    classifier = quick(**options, **sides).fit(frame, stars)
    model = train(
        Tables(ratings, products, customers), Settings(rating="stars", **options), measure=False
    )
    assert classifier.model_.digest == model.digest
    assert classifier.classes_.tolist() == list("123456")
    assert classifier.predict_proba(frame).shape == (600, 6)


def test_frames_of_orders_views_and_reviews_need_no_y():
    orders = pd.DataFrame({"who": [7.0, 7.0, None], "item": ["a", "b", "a"], "no": [1, 1, 2]})
    views = pl.DataFrame({"who": [7, 8], "item": ["c", "c"]})
    classifier = RatingClassifier(product="item", customer="who", order="no", measure=False)
    notes = classifier.fit({"orders": orders, "views": views}).model_.document.training.notes
    assert "views: rows that name no kind are views: 2" in notes
    assert '"who": the customer; 2 of them' in notes
    with pytest.raises(ValueError, match=r"no ratings to predict.*model_\.predict"):
        classifier.fit(orders).predict(orders)

    reviews = [{"who": 7, "item": "a", "stars": 5}, {"who": 8, "item": "b", "stars": 4}]
    classifier.set_params(rating="stars", kind_means={"X[1]": "view"})
    classifier.fit([orders, views, pd.DataFrame(reviews)])
    assert classifier.classes_.tolist() == [4, 5]
    assert classifier.predict_proba(orders).shape == (3, 2)
