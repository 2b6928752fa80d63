import pytest

from needrate.common.tags import TagReader
from needrate.tables.numbering import Ids
from needrate.tables.table import Table
from needrate.trainer.dataset.columns import infer_column
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.settings import Settings
from needrate.trainer.training import train


@pytest.mark.parametrize(
    ("cells", "tags"),
    [
        (["wool, sale", "Bath &amp; Body, sale", "R&D"], {"wool", "sale", "Bath & Body", "R&D"}),
        (["Kids&#039; toys; sale", "wool"], {"Kids' toys", "sale", "wool"}),
        ([r"Pots\, Pans, sale", "Pots"], {"Pots, Pans", "sale", "Pots"}),
    ],
)
def test_an_escaped_character_is_part_of_its_tag(cells, tags):
    assert {each.tag for each in infer_column("in", cells, 4, True, None).attributes} == tags


def test_a_tag_is_found_whether_the_model_or_the_event_has_it_escaped():
    values = ["Bath &amp; Body|oak", ["Bath & Body"], "oak"]
    for tag in "Bath &amp; Body", "Bath & Body":
        assert TagReader([tag], "|").codes(values).tolist() == [[1, 1, 0]]


def test_a_filter_finds_a_tag_that_holds_the_separator():
    ids = ["a", "b", "c"]
    products = Table("products", {"id": ids, "in": [r"Pots\, Pans, sale", "Pots", "Pans, sale"]})
    ratings = Table("ratings", {"id": ids * 10, "stars": ["1", "5"] * 15})
    settings = Settings(rating="stars", product="id", tags=("in",))
    model = train(Tables(ratings, products), settings, measure=False)
    (answer,) = model.predict([{}], where={"in": ["Pots, Pans"]})
    assert [listed["product"] for listed in answer["predictions"]] == ["a"]


def test_a_few_long_codes_are_a_category_and_many_are_times():
    codes = ["1700000000000000001", "1800000000000000002"]
    (category,) = infer_column("shop", codes * 20, 4, False, None).attributes
    assert list(category.values) == codes
    times = [str(1_700_000_000 + 977 * number) for number in range(40)]
    assert "Unix times" in infer_column("shop", times, 4, False, None).note


def test_a_spreadsheets_error_is_no_id():
    assert Ids.of(["#DIV/0!", "#1001", "#REF!", "#VALUE!"]).ids == ["#1001"]
