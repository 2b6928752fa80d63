import numpy as np
import pytest

from needrate.sandbox import laptops
from needrate.tables.table import Table
from needrate.trainer.dataset.preparation import prepare
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.settings import Settings
from needrate.trainer.training import train

# On one process, so that the model is trained once.
pytestmark = pytest.mark.xdist_group("fitted")

LAPTOPS = Settings(rating="Rating", product="Laptop", satisfied=("Good",))
GAMER = {
    "Age": "young",
    "Expertise": "novice",
    "Use": "games",
    "Travel": "rarely",
    "Budget": "loose",
}


def table(**columns):
    return Table.from_columns("synthetic", columns.items())


def learned(measure=False, **columns):
    return train(table(**columns), Settings(rating="y"), measure=measure)


def first(model, profile, **options):
    return model.predict([profile], **options)[0]["predictions"][0]


@pytest.fixture(scope="module")
def model():
    return train(laptops.ratings(3000, seed=0), LAPTOPS, measure=False)


def test_it_finds_a_planted_rule_with_its_cut_and_its_values():
    random = np.random.default_rng(0)
    age, colour = random.integers(18, 80, 3000), random.choice(list("abcdef"), 3000)
    chance = np.where((age > 37) & np.isin(colour, ["b", "e"]), 0.9, 0.1)
    found = learned(age=age, colour=colour, noise=age[::-1], y=random.random(3000) < chance)
    glad = first(found, {"age": 38, "colour": "e", "noise": 50})
    assert glad["reasons"][0]["when"] == "age > 37 and colour in {b, e}"
    assert glad["satisfaction"] == pytest.approx(0.9, abs=0.04)
    assert first(found, {"age": 37, "colour": "e", "noise": 50})["satisfaction"] < 0.2


def test_noise_earns_no_confidence():
    random = np.random.default_rng(0)
    columns = {f"x{at}": random.integers(0, 9, 600) for at in range(10)}
    quality = learned(True, **columns, y=random.integers(1, 4, 600)).document.training.held_back
    assert quality.log_loss < quality.base_log_loss + 0.02


def test_a_copy_of_a_column_earns_no_twin_experts():
    columns = laptops.ratings(800, seed=0).columns
    found = train(Table("t", columns | {"Copy": columns["Laptop"]}), LAPTOPS, measure=False)
    bodies = [(expert.rows, expert.beliefs) for expert in found.document.experts]
    assert len(set(bodies)) == len(bodies) > 10


def test_a_gap_is_never_evidence():
    random = np.random.default_rng(0)
    y = random.random(4000) < 0.5
    answered = np.where(y & (random.random(4000) < 0.7), "", random.choice(["a", "b"], 4000))
    found = learned(answered=answered, other=random.choice(["c", "d"], 4000), y=y)
    chances = [first(found, {"other": "c", "answered": v})["satisfaction"] for v in ("", "a", "b")]
    assert chances == pytest.approx([0.5] * 3, abs=0.1)


@pytest.mark.usefixtures("brief_search")
def test_the_same_table_gives_the_same_file():
    rows = laptops.ratings(300, seed=0)
    assert len({train(rows, LAPTOPS).to_json() for _ in range(2)}) == 1


def test_the_order_of_columns_changes_no_expert():
    columns = laptops.ratings(1000, seed=0).columns.items()
    forward, mirrored = (
        train(Table("t", dict(order)), LAPTOPS, measure=False).document.experts
        for order in (columns, reversed(columns))
    )
    assert len(forward) > 10
    assert mirrored == forward


def test_max_experts_is_kept():
    settings = LAPTOPS.model_copy(update={"max_experts": 3})
    few = train(laptops.ratings(1000, seed=0), settings, measure=False)
    assert len(few.document.experts) == 3


def test_an_evidence_body_can_be_checked_against_the_table(model):
    rows, ratings = laptops.ratings(3000, seed=0).to_dicts(), model.document.ratings
    for expert in model.document.experts:
        given = [r["Rating"] for r in rows if all(r[k] in v for k, v in expert.when.items())]
        shares = zip(ratings.labels, ratings.base_rates, strict=True)
        smoothed = [(given.count(label) + 4 * rate) / (len(given) + 4) for label, rate in shares]
        assert (expert.rows, expert.beliefs) == (len(given), pytest.approx(smoothed, abs=1e-5))


def test_products_are_ranked_by_satisfaction(model):
    def ranked(**options):
        return [one["product"] for one in model.predict([GAMER], **options)[0]["predictions"]]

    assert ranked() == ["powerhouse", "everyday", "featherweight"]
    assert ranked(top=1) == ["powerhouse"]
    assert ranked(products=["FEATHERWEIGHT", "everyday"]) == ["everyday", "featherweight"]


def test_ignorance_falls_as_answers_come_in(model):
    steps = [{}, {"Age": "young"}, {"Age": "young", "Use": "games"}, GAMER]
    ignorance = [first(model, known, product="powerhouse")["ignorance"] for known in steps]
    assert ignorance == sorted(set(ignorance), reverse=True)
    assert (ignorance[0], ignorance[-1]) == (1, 0)


def test_a_close_call_asks_for_the_answer_that_would_turn_it(model):
    close = first(model, GAMER | {"Use": None, "Age": None}, product="powerhouse")
    assert (close["decision"], close["ask_next"]) == ("ask", "Use")
    clear = first(model, GAMER | {"Age": None}, product="powerhouse")
    assert (clear["decision"], clear["ask_next"]) == ("recommend", None)


def test_with_nothing_known_it_abstains_but_ranks_by_each_products_own_rates(model):
    predictions = model.predict([{}])[0]["predictions"]
    rows = laptops.ratings(3000, seed=0).to_dicts()
    assert [(p["rating"], p["decision"]) for p in predictions] == [(None, "ask")] * 3
    given = [[r["Rating"] for r in rows if r["Laptop"] == p["product"]] for p in predictions]
    rates = [ratings.count("Good") / len(ratings) for ratings in given]
    assert [p["satisfaction"] for p in predictions] == pytest.approx(rates, abs=2e-3)  # Smoothed.
    assert rates == sorted(rates, reverse=True)


@pytest.mark.usefixtures("brief_search")
def test_a_column_that_the_product_fixes_need_not_be_sent():
    random = np.random.default_rng(0)
    hotel, guest = random.integers(0, 200, 1500), random.choice(["solo", "family"], 1500)
    glad = random.random(1500) < np.where((hotel % 2 == 1) & (guest == "family"), 0.9, 0.2)
    rated = table(hotel=hotel, pool=np.where(hotel % 2, "yes", "no"), guest=guest, y=glad)
    found = train(rated, Settings(rating="y", product="hotel"), measure=False)
    (answer,) = found.predict([{"guest": "family"}], product=7)
    assert answer["unknown"] == []
    assert answer["predictions"][0]["decision"] == "recommend"
    assert first(found, {"guest": "family"}, product=8)["decision"] == "skip"
    assert first(found, {"guest": "family", "pool": "yes"}, product="new")["satisfaction"] > 0.6


def test_no_customer_is_on_both_sides_of_a_split():
    who = np.arange(300) % 37
    rated = table(who=who, x=who % 5, y=np.arange(300) % 2)
    examples = prepare(Tables(rated), Settings(rating="y", customer="who"), bins=4).examples
    for rest, held_back in examples.splits(5):
        assert len(rest) + len(held_back) == 300
        assert not set(who[rest.customers]) & set(who[held_back.customers])
