import csv

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from needrate.models import NeedrateError
from needrate.tables.frames import table_from_frame
from needrate.tables.id_repair import names_a_code
from needrate.tables.reader import read_table
from needrate.tables.table import list_cell
from needrate.tables.writer import write_table


def read(folder, name, cells, ids=("BUYER", "absent")):
    with (folder / "t.csv").open("w") as file:
        csv.writer(file).writerows([(name, "stars"), *((cell, 5) for cell in cells)])
    return read_table(folder / "t.csv", ids=ids).columns[name]


@pytest.mark.parametrize("name", ["buyer", "storeId"])
@pytest.mark.parametrize(
    "cells",
    [
        ["1,234", "1.234", "12 345", "1234"],
        ["1.0", "1.1", "1.10"],
        ["1.000", "1", "007"],
        ["12E45", "1e5", "9" * 40, "NULL", "'s-Hertogenbosch"],
    ],
)
def test_ids_and_codes_stay_as_written(tmp_path, name, cells):
    assert read(tmp_path, name, cells) == cells


@pytest.mark.parametrize("name", ["buyer", "postal code"])
def test_what_an_export_added_is_taken_off(tmp_path, name):
    cells = ["701.0", "", "'0316", '="0317"', "1e+05", "1.2345678E7", "9" * 30 + ".00"]
    assert read(tmp_path, name, cells) == [
        "701",
        "",
        "0316",
        "0317",
        "100000",
        "12345678",
        "9" * 30,
    ]


def test_other_columns_lose_only_the_text_formula(tmp_path):
    assert read(tmp_path, "era", ['="0316"', "'90s", "2.0"]) == ["0316", "'90s", "2.0"]


@pytest.mark.parametrize(
    "cell", ["1.23457E+17", "9,78032E+12", "1E+17", "1.2345678901234568e+17", "9007199254740994.0"]
)
def test_an_id_that_lost_digits_is_refused(tmp_path, cell):
    with pytest.raises(NeedrateError, match=r'column "buyer", row 2 .* as text') as error:
        read(tmp_path, "buyer", ["1", cell])
    assert cell in str(error.value)


@pytest.mark.parametrize(("dtype", "limit"), [(np.float64, 2**53), (np.float32, 2**24)])
@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_a_float_is_an_id_only_while_it_is_exact(make, dtype, limit):
    exact = make({"buyer": np.array([limit - 1, np.nan], dtype)})
    assert table_from_frame("t", exact, ["buyer"]).columns["buyer"] == [str(limit - 1), ""]
    with pytest.raises(NeedrateError, match=f"row 1 of the data: the id {limit} "):
        table_from_frame("t", make({"buyer": np.array([limit], dtype)}), ["buyer"])


def test_a_name_says_whether_a_column_holds_codes():
    codes = ["id", "userID", "shopId", "zip", "ZipCode", "postalcode", "Barcode", "item.EAN13"]
    assert all(map(names_a_code, codes))
    assert not any(map(names_a_code, ["paid", "mean", "unicode", "code_length", "isValid"]))


PIECES = ["'", '"', "=", '="', "-", "0", "7", ".0", ",", ".", "E+17", "e+05", "|", ";", " ", "é"]
TEXT = st.lists(st.sampled_from(PIECES), max_size=5).map("".join).map(str.strip)


@settings(deadline=None, max_examples=300)
@given(st.lists(st.tuples(TEXT, TEXT, st.lists(TEXT, max_size=3).map(list_cell)), min_size=1))
def test_a_written_table_gives_back_every_id_and_list(tmp_path_factory, cells):
    folder, columns = tmp_path_factory.getbasetemp(), ["buyer", "sku", "tags", "y"]
    rows = [dict(zip(columns, (*row, "good"), strict=True)) for row in cells]
    for path in (folder / "t.csv", folder / "t.tsv", folder / "t.jsonl"):
        write_table(path, columns, rows, ids=["buyer"])
        table = read_table(path, ids=["buyer"])
        assert table.columns == {name: [row[name] for row in rows] for name in columns}
        assert table.lists == {"tags"}
