import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from needrate.models import Model
from support import catalogues
from support.reference_history import personal

ROUNDING = 7e-5


@st.composite
def cases(draw):
    """A document, a profile, a history, and products by name and by description."""
    seed = draw(st.integers(0, 10**6))
    document = catalogues.document(
        seed,
        14,
        with_history=True,
        packed=draw(st.booleans()),
        spread=draw(st.sampled_from([0.3, 0.9])),
        size=draw(st.sampled_from([4, 1])),
    )
    random = np.random.default_rng(seed + 1)
    past = catalogues.history(random, document, draw(st.sampled_from([3, 0, 1, 8, 11])))
    offers = {"p0": None, "p1": None, "unlisted": None, "p2": {"price": 25, "genres": ["food"]}}
    offers |= {name: catalogues.description(random) for name in ("p3", "new")}
    return document, draw(st.sampled_from(catalogues.PROFILES)), past, offers


def predictions(document, profile, past, offers, reasons):
    products = [{"id": name, **offer} if offer else name for name, offer in offers.items()]
    (answer,) = Model(document).predict([profile], products=products, history=past, reasons=reasons)
    assert sorted(one["product"] for one in answer["predictions"]) == sorted(offers)
    return answer["predictions"]


@given(cases())
def test_personal_predictions_agree_with_the_obvious_scorer(case):
    document, profile, past, offers = case
    for got in predictions(*case, reasons=None):
        wanted = personal(document, profile, got["product"], past, offers[got["product"]])
        figures = [*got["probabilities"].values(), got["expected"], got["ignorance"]]
        assert figures == pytest.approx(
            [*wanted.probabilities, wanted.expected, wanted.ignorance], abs=ROUNDING
        )
        assert (got["rating"] is None) == wanted.abstains
        effects = {one.get("product", one["cause"]): one["effect"] for one in got["because"]}
        assert {"limit": 0} | effects == pytest.approx(
            wanted.effects | wanted.ratings, abs=ROUNDING
        )
        assert {one["product"]: one["rating"] for one in got["because"] if "rating" in one} == past


@settings(max_examples=25)
@given(cases(), st.integers(1, 12))
def test_the_strongest_ratings_are_named_and_all_effects_add_up(case, reasons):
    document, profile, past, offers = case
    for got in predictions(*case, reasons):
        effects = [one["effect"] for one in got["because"]]
        assert sum(effects) == pytest.approx(got["expected"], abs=ROUNDING * (len(effects) + 1))
        wanted = personal(document, profile, got["product"], past, offers[got["product"]])
        strongest = sorted(wanted.ratings.values(), key=abs, reverse=True)
        named, others = (
            [one["effect"] for one in got["because"] if one["cause"] == cause]
            for cause in ("rating", "other ratings")
        )
        assert named == pytest.approx(sorted(strongest[:reasons], reverse=True), abs=ROUNDING)
        rest = strongest[reasons:]
        assert others == pytest.approx([sum(rest)] if rest else [], abs=ROUNDING)
