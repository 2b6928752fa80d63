import json

import numpy as np
import pytest

from needrate.models import Model, NeedrateError
from support import catalogues

MODEL = catalogues.model(with_history=True)


def predicted(history, profile=None, **options):
    (answer,) = MODEL.predict([profile or {}], product="p0", history=history, **options)
    return answer["predictions"][0]


def test_ignorance_falls_as_a_history_grows():
    histories = [{f"p{n + 1}": 1 + n % 5 for n in range(length)} for length in (0, 1, 5, 30, 150)]
    ignorances = [predicted(history, {"age": 40})["ignorance"] for history in histories]
    assert (np.diff(ignorances) < 0).all()


def test_a_history_without_a_profile_gets_a_rating():
    assert predicted({})["rating"] is None
    assert predicted({"p1": 5})["rating"] in catalogues.LABELS


def test_a_cause_names_the_title_and_the_rating():
    assert predicted({"p1": 5})["because"][0]["text"] == 'you rated The 100% "p1" é 5'


def test_no_reasons_means_no_causes():
    assert predicted({"p1": 5}, reasons=0)["because"] == []


def test_a_rating_counts_however_it_is_spelt():
    assert predicted({"p1": 5}) == predicted({"p1": "5"}) == predicted({"p1": 5.0})
    assert predicted({"p1": 5})["expected"] != predicted({"p1": 1})["expected"]


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"history": ["p1"]}, "history takes a dict"),
        ({"history": [{}, {}]}, "one for each profile"),
        ({"history": 5}, "history takes a dict"),
        ({"exclude": "p1"}, "exclude takes a list"),
        ({"exclude": 5}, "exclude takes a list"),
        ({"where": ["price"]}, "where a dict"),
    ],
)
def test_python_callers_are_told_of_a_wrong_shape(asked, message):
    with pytest.raises(NeedrateError, match=message):
        MODEL.predict([{}], **asked)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda h: h.update(noise=0), "damaged at history.noise"),
        (lambda h: h["calibration"].update(gain=-1), "damaged at history.calibration.gain"),
        (lambda h: h.update(customer_variances=[1, 1, 1, 0]), "at history.customer_variances.3"),
        (lambda h: h.update(values=[1, 2]), "history needs a value for each rating"),
        (lambda h: h["products"].pop(), "history needs a row of numbers for each product"),
        (lambda h: h["products"][3].pop(), "history.products: it needs rows of numbers"),
        (lambda h: h.update(products="AAAA"), "history.products: it needs rows of numbers"),
        (lambda h: h.update(products="AAAAA"), "history.products: it needs rows of numbers"),
        (lambda h: h["customer"].pop(), "history's vectors differ in length"),
        (lambda h: h["customer_effects"]["age"].pop(), 'each level of "age"'),
        (lambda h: h["customer_effects"]["age"][0].pop(), 'each level of "age"'),
        (lambda h: h["product_effects"].update(size=[[0] * 4]), 'each level of "size"'),
    ],
)
def test_a_damaged_history_is_refused_with_the_place(damage, message):
    document = json.loads(MODEL.to_json())
    damage(document["history"])
    with pytest.raises(NeedrateError, match=message):
        Model.from_json(json.dumps(document).encode(), "model.json")
