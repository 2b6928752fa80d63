import pytest

from needrate.common.profiles import ColumnFinder


@pytest.mark.parametrize(
    ("profile", "expected"),
    [
        ({"plan": {"member": True, "tier": {"name": "gold"}}}, [True, "gold"]),
        ({"PLAN": {"Member": 1, "tier.name": "gold"}}, [1, "gold"]),
        ({"plan.member": False, "plan": {"member": True}}, [False, None]),
        ({"plan": "gold"}, [None, None]),
    ],
)
def test_a_dotted_column_is_found_in_nested_objects(profile, expected):
    names = ["plan.member", "plan.tier.name"]
    assert [value for (value,) in ColumnFinder(names).columns([profile], names)] == expected
