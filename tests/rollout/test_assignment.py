import random

import pytest
from growthbook.core import gbhash

from needrate.rollout.assignment import arms, buckets


@pytest.mark.parametrize(
    ("seed", "customer", "bucket"),
    [
        ("seed", "a", 505),
        ("foo", "ab", 2575),
        ("exp", "user-1", 3004),
        ("exp", "é", 9760),
        ("exp", "😀", 7506),
    ],
)
def test_known_buckets(seed, customer, bucket):
    assert buckets(seed, [customer]).tolist() == [bucket]


def test_buckets_equal_growthbooks():
    chance = random.Random(0)
    alphabets = ["0123456789abcdef-", "aéß中\0", "x😀"]
    customers = [
        "".join(chance.choices(alphabets[number % 3], k=chance.randint(1, 40)))
        for number in range(19_999)
    ] + ["long" * 1000]
    expected = [round(gbhash("trial", customer, 2) * 10_000) for customer in customers]
    assert buckets("trial", customers).tolist() == expected


def test_the_arms_lie_at_the_start_and_the_middle_and_a_ramp_moves_nobody_between_them():
    customers = [f"c-{number}" for number in range(50_000)]
    small, large = arms("s", 0.07, customers), arms("s", 0.5, customers)
    for arm, bucket in zip(small, buckets("s", customers), strict=True):
        assert arm == (
            "control" if bucket < 700 else "candidate" if 5000 <= bucket < 5700 else "live"
        )
    assert all(before in ("live", after) for before, after in zip(small, large, strict=True))
    assert "live" not in large


@pytest.mark.parametrize("share", [None, 0.5])
def test_nobody_is_enrolled_without_an_id(share):
    assert arms("seed", share, [None, "", "a"]) == ["live", "live", "control"]
    assert arms("seed", share, []) == []
