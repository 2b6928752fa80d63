import pytest
from hypothesis import given
from hypothesis import strategies as st

from needrate.models import Model
from support import reference


@pytest.mark.parametrize("method", ["paper", "fitted"])
@given(data=st.data(), profiles=st.lists(reference.profiles, min_size=1, max_size=12))
def test_the_batch_scorer_agrees_with_the_obvious_one(method, data, profiles):
    document = data.draw(reference.documents(method))
    answers = Model(document).predict(profiles * 6, reasons=None)[-len(profiles) :]
    for profile, answer in zip(profiles, answers, strict=True):
        probabilities, ignorance, shares = getattr(reference, method)(document, profile)
        (got,) = answer["predictions"]
        assert list(got["probabilities"].values()) == pytest.approx(probabilities, abs=6e-5)
        assert got["ignorance"] == pytest.approx(ignorance, abs=6e-5)
        assert {r["expert"]: r["weight"] for r in got["reasons"]} == pytest.approx(shares, abs=6e-5)
        order = [round(shares[reason["expert"]], 9) for reason in got["reasons"]]
        assert order == sorted(order, reverse=True)
        abstains = not shares if method == "paper" else not any(profile.values())
        assert (got["rating"] is None) == abstains
