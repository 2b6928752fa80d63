import json

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score, root_mean_squared_error

from needrate.models import Model
from needrate.sandbox import laptops
from needrate.trainer.settings import Settings
from needrate.trainer.training import train
from support import books
from support.books import EARLIER, LATER


def rescaled(rows, rating_of):
    return [row | {"stars": rating_of(int(float(row["stars"])))} for row in rows]


def product_means(earlier, later):
    """Drawn toward the overall mean by five imaginary ratings."""
    overall, by_book = np.mean([float(row["stars"]) for row in earlier]), {}
    for row in earlier:
        by_book.setdefault(row["book"], []).append(float(row["stars"]))
    return [np.mean(by_book.get(row["book"], []) + [overall] * 5) for row in later]


def beats_the_product_mean(model, earlier, later):
    given = [float(row["stars"]) for row in later]
    expected = [one["expected"] for one in books.predictions(model, earlier, later)]
    baseline = root_mean_squared_error(given, product_means(earlier, later))
    return root_mean_squared_error(given, expected) < 0.95 * baseline


def test_history_is_used_where_it_helps_and_beats_the_product_mean():
    model = books.model()
    assert model.document.history
    assert any(note.startswith("history is used") for note in model.document.training.notes)
    assert beats_the_product_mean(model, EARLIER, LATER)


@pytest.mark.usefixtures("brief_search")
def test_history_is_not_used_on_noise():
    stars = np.random.default_rng(0).integers(1, 6, len(EARLIER)).tolist()
    model = books.trained([row | {"stars": own} for row, own in zip(EARLIER, stars, strict=True)])
    assert model.document.history is None
    assert any(note.startswith("history is not used") for note in model.document.training.notes)


@pytest.mark.usefixtures("brief_search")
def test_history_can_be_turned_off():
    assert books.trained(EARLIER, no_history=True).document.history is None


@pytest.mark.usefixtures("brief_search")
def test_the_laptops_sample_has_no_history():
    rows = laptops.ratings(1000, seed=1).to_dicts()
    table = books.table([row | {"Customer": f"c{at}"} for at, row in enumerate(rows)])
    settings = Settings(
        rating="Rating", product="Laptop", customer="Customer", satisfied=("Good",), max_experts=6
    )
    assert "history" not in json.loads(train(table, settings, measure=False).to_json())


def test_the_model_file_holds_no_customer_id():
    written = books.model().to_json().decode()
    assert [name for name in books.histories(EARLIER) if name in written] == []


def test_no_expert_lists_ids():
    experts = books.model().document.experts
    assert experts
    assert not {name for expert in experts for name in expert.when} & {"book", "title", "customer"}


def test_training_twice_gives_the_same_file():
    assert books.trained(EARLIER).to_json() == books.model().to_json()


def test_a_saved_model_gives_the_same_personal_answers():
    copy = Model.from_json(books.model().to_json(), "model.json")
    assert copy.digest == books.model().digest
    before, after = (books.predictions(one, EARLIER, LATER[:20]) for one in (books.model(), copy))
    assert before == after


@pytest.mark.parametrize(
    "rating_of", [lambda stars: stars / 2, lambda stars: int(stars > 3)], ids=["halves", "binary"]
)
@pytest.mark.usefixtures("brief_search")
def test_other_scales_of_numbers_beat_the_product_mean(rating_of):
    earlier, later = rescaled(EARLIER, rating_of), rescaled(LATER, rating_of)
    assert beats_the_product_mean(books.trained(earlier), earlier, later)


@pytest.mark.parametrize("is_ordered", [True, False])
@pytest.mark.usefixtures("brief_search")
def test_a_scale_of_words_ranks_better_with_history_and_has_no_expected_rating(is_ordered):
    words = ("awful", "dull", "fair", "fine", "superb")
    earlier, later = (rescaled(rows, lambda stars: words[stars - 1]) for rows in (EARLIER, LATER))
    model = books.trained(earlier, scale=words * is_ordered, satisfied=words[3:])
    personal, impersonal = (books.predictions(model, past, later) for past in (earlier, []))
    assert {one["expected"] for one in personal} == {None}
    glad = [row["stars"] in words[3:] for row in later]
    with_history, without = (
        roc_auc_score(glad, [one["satisfaction"] for one in own]) for own in (personal, impersonal)
    )
    assert with_history > without + 0.03


@pytest.mark.usefixtures("brief_search")
def test_a_context_column_keeps_its_effect_beside_a_long_history():
    """A late delivery costs a star, wherever there is one to lose."""
    is_late = np.random.default_rng(0).random(len(EARLIER)) < 0.4
    rows = [
        row | {"delivery": ("prompt", "late")[late], "stars": max(float(row["stars"]) - late, 1)}
        for row, late in zip(EARLIER, is_late.tolist(), strict=True)
    ]
    model, history = books.trained(rows), max(books.histories(rows).values(), key=len)
    assert model.document.history and len(history) >= 30

    def effect(history):
        visits = [
            {"age": 40, "member": False, "book": f"b{number}", "delivery": delivery}
            for delivery in ("prompt", "late")
            for number in range(100)
        ]
        answers = model.predict(visits, history=history)
        expected = [answer["predictions"][0]["expected"] for answer in answers]
        return np.mean(expected[:100]) - np.mean(expected[100:])

    assert effect(None) == pytest.approx(1, abs=0.3)
    assert effect(history) == pytest.approx(1, abs=0.3)
