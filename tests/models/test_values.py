import math

import numpy as np
import pytest

from needrate.common.lookup import UNKNOWN
from needrate.common.values import Names, as_number, canonical
from needrate.models.attributes import Category, Number


@pytest.mark.parametrize(
    "spellings",
    [
        (2, 2.0, "2", " 2.00 ", "+2", "2,0", np.int64(2), np.float32(2)),
        (True, "TRUE", "True", np.True_),
        ("Café", "CAFE\u0301", " café "),
        (3.5, "3,5", "3.50"),
        (0.00001, "0.00001"),
        (None, "", "  ", math.nan, [1], {"a": 1}),
    ],
)
def test_spellings_of_one_value_agree(spellings):
    assert len({canonical(spelling) for spelling in spellings}) == 1


@pytest.mark.parametrize(
    "pair", [("007", "7"), (True, 1), ("12345678901234567891", "12345678901234567892"), ("NA", "")]
)
def test_different_values_stay_apart(pair):
    assert canonical(pair[0]) != canonical(pair[1])


@pytest.mark.parametrize("value", ["None", "NA", "?", "inf", "1_0", "1,234", True, None, 10**400])
def test_what_is_not_plainly_a_number_is_unknown_in_a_numeric_column(value):
    assert math.isnan(as_number(value))


def test_a_number_on_a_cut_belongs_to_the_range_below():
    age = Number(name="age", cuts=(20, 40), shares=(0.2, 0.5, 0.3))
    assert age.levels([20, "20.1", 40.0, "41", "?", [3]]).tolist() == [0, 1, 1, 2, UNKNOWN, UNKNOWN]


def test_true_is_not_the_1_of_a_longer_scale():
    doors = Category(name="doors", values=("1", "2", "more"), shares=(0.2, 0.5, 0.3))
    assert doors.levels([1, True, 2.0, "MORE", {}]).tolist() == [0, UNKNOWN, 1, 2, UNKNOWN]


@pytest.mark.parametrize("values", [("0", "1"), ("FALSE", "TRUE"), ("f", "t"), ("No", "Yes")])
def test_a_flag_takes_booleans_and_bits_alike(values):
    flag = Category(name="flag", values=values, shares=(0.5, 0.5))
    assert flag.levels([True, 1, "1", "True", "1.0", False, 0.0, 2]).tolist() == [1] * 5 + [
        0,
        0,
        -1,
    ]


def test_case_matters_only_between_names_that_differ_by_it():
    names = Names(["Age", "age", "CPU"])
    assert [names.find(name) for name in (" cpu", "age", "Age", "AGE")] == [
        "CPU",
        "age",
        "Age",
        None,
    ]


def test_a_number_typed_in_full_width_is_that_number():
    assert as_number("\uff11\uff12\uff0e\uff13\uff19") == 12.39
    assert as_number("\uffe5\uff11\uff0c\uff12\uff10\uff10") == 1200
