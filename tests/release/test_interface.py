import pytest

from release.checkout import TODAY
from release.compatibility import CHANGELOG, announced, breaking_changes, read_record
from release.interface import interface_of

COMMIT, RELEASED = read_record()


def test_all_that_the_release_offered_is_still_offered_or_is_in_the_changelog(pipeline):
    allowed = announced(CHANGELOG.read_text(), COMMIT)
    broken = list(breaking_changes(RELEASED, interface_of(TODAY, pipeline), allowed))
    assert not broken, "\n".join(broken)


def changed(name, **facts):
    return RELEASED | {name: RELEASED.get(name, {}) | facts}


@pytest.mark.parametrize(
    "today",
    [
        {name: facts for name, facts in RELEASED.items() if name != "needrate serve --group"},
        RELEASED | {"needrate serve --group": {"kind": "text", "default": None}},
        changed("needrate train --method", default="paper"),
        changed("needrate train --method", accepts=["fitted"]),
        changed("needrate train", requires=["argument 1", "--rating", "--product"]),
        changed("needrate serve --http-port", between=[1024, 65535]),
        changed("event profile.customer_id", accepts=["string"]),
        changed("event prediction.event_id", gives=["null", "string"]),
        changed("metric needrate_lag", has=["partition"]),
        changed("route worker GET /healthz", status=404),
        changed("python Model.predict", positional=["top", "profiles"]),
    ],
)
def test_a_removal_or_a_narrowing_is_reported(today):
    assert len(list(breaking_changes(RELEASED, today))) == 1


@pytest.mark.parametrize(
    "today",
    [
        changed("needrate serve --new", kind="flag"),
        changed("needrate train --method", accepts=["fitted", "new", "paper"]),
        changed("needrate train", requires=[]),
        changed("needrate serve --http-port", between=[0, None]),
        changed("python Model.predict", positional=["profiles", "new"]),
    ],
)
def test_an_addition_or_a_widening_passes(today):
    assert list(breaking_changes(RELEASED, today)) == []


@pytest.mark.parametrize(
    ("changes", "is_allowed"),
    [
        ("## Since 1234567\n### Interface\n| `needrate train --method` is `paper` | |", True),
        ("## Since 1234567\n### Interface\n| `needrate train` has other defaults | |", False),
        ("## Since 1234567\n### Interface\n### Events\n`needrate train --method`", False),
        ("## Since 1234567\n## Since 7654321\n### Interface\n`needrate train --method`", False),
    ],
    ids=["named", "another item", "another heading", "an earlier release"],
)
def test_a_break_passes_only_if_the_changelog_names_it(changes, is_allowed):
    today = changed("needrate train --method", default="paper")
    allowed = announced(f"# Changelog\n{changes}\n", "1234567890")
    assert len(list(breaking_changes(RELEASED, today, allowed))) == (0 if is_allowed else 1)
