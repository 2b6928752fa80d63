import json
import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from needrate.models import Model
from support import choosers
from support.sample_kernels import put_all


def written(number, count=0):
    first, second, end = put_all(out := np.empty(100, np.uint8), number, count)
    return [
        bytes(out[part]).decode()
        for part in (slice(first), slice(first, second), slice(second, end))
    ]


@given(st.floats(allow_nan=False, allow_infinity=False), st.integers(0, 10**15))
@example(-4e-5, 1000)
@example(0.99999996, 999)
@example(9.9999996e-7, 1_000_001)
def test_numbers_read_back_to_four_decimals_or_six_digits(number, count):
    decimals, digits, counted = written(number, count)
    assert json.loads(decimals) == pytest.approx(
        number, abs=5.0001e-5, rel=5e-6 * (abs(number) > 1e11)
    )
    assert json.loads(digits) == pytest.approx(number, rel=5.0001e-6, abs=1e-300)
    assert counted == f"{count:,}"


def test_numbers_are_as_short_as_python_writes_them():
    numbers = 0.0, -1e-9, 1.0, -0.25, 0.0001, 12.0304, math.nan
    wanted = "0.0", "0.0", "1.0", "-0.25", "0.0001", "12.0304", "null"
    assert tuple(written(number)[0] for number in numbers) == wanted
    assert [written(number)[1] for number in (0.0136404, 1.5e-7, 1)] == [
        "0.0136404",
        "1.5e-7",
        "1.0",
    ]


def test_an_answer_that_outgrows_its_first_buffer_is_whole():
    document = choosers.document(1)
    titles = tuple(f'"{name}" \\ é\n' * 3000 for name in document.products.ids)
    products = document.products.model_copy(update={"titles": titles})
    (answer,) = Model(document.model_copy(update={"products": products})).predict([{}])
    assert sorted(each["title"] for each in answer["predictions"]) == sorted(titles)
