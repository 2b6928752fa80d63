from datetime import UTC, datetime

import pytest

from needrate.models import NeedrateError
from needrate.tables.table import Table
from needrate.tables.times import times_of

MOMENT = datetime(2031, 3, 14, 10, 37, 35, tzinfo=UTC).timestamp()


def read(*cells):
    return times_of(Table("t", {"at": list(cells)}), "at").tolist()


@pytest.mark.parametrize(
    "cell",
    [
        "Fri Mar 14 2031 11:37:35 GMT+0100",
        "Fri Mar 14 2031 11:37:35 GMT+0100 (Central European Standard Time)",
        "Fri Mar 14 2031 02:37:35 GMT-0800 (PST)",
        "Fri, 14 Mar 2031 10:37:35 GMT",
        "Fri Mar 14 11:37:35 CET 2031",
        "Fri Mar 14 11:37:35 +0100 2031",
        "2031-03-14 11:37:35 +0100",
        "2031-03-14 11:37:35.000000000 +0100 CET m=+0.01",
        "2031-03-14 16:07:35 +0530 IST",
        "2031-03-14 07:37:35 -0300 -03",
        "2031-03-14 16:07:35 UTC+5:30",
        "2031-03-14 05:37:35 EST",
        "2031-03-14 10:37:35 UTC",
        "2031-03-14 06:37:35 America/New_York",
        "2031-03-14T11:37:35+01:00[Europe/Paris]",
        "3/14/2031 7:37:35 pm JST",
        "3/14/2031 10:37:35 AM",
        "14 March 2031 10:37:35Z",
        "20310314103735",
    ],
)
def test_all_spellings_of_one_moment_agree(cell):
    assert read(cell) == [MOMENT]


@pytest.mark.parametrize("zone", ["CST", "IST", "XYZ", "Europe/Nowhere"])
def test_a_name_for_several_zones_or_none_is_refused(zone):
    with pytest.raises(NeedrateError, match=f'"{zone}" does not name one time zone'):
        read(f"2031-03-14 10:37:35 {zone}")


def test_digits_are_a_date_only_if_all_of_their_length_are():
    assert read("20310314", "203103141037") == [MOMENT - 38_255, MOMENT - 35]
    assert read("20310314", "20310399") == [20_310_314, 20_310_399]
