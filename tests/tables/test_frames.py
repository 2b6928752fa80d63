"""Typed values, from frames and from the files that hold them."""

import enum
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pytest

from needrate.tables.frames import plain_columns, table_from_frame
from needrate.tables.reader import read_table
from needrate.tables.table import Table
from support import paper

KEY = UUID("f47ac10b-58cc-4372-a567-0e02b2c3d479")
TYPED = [
    (0.7, pl.Float32, "0.7"),
    (0.7, pl.Float16, "0.7"),
    (Decimal("1.50"), pl.Decimal(5, 2), "1.5"),
    (2**63 + 1, pl.UInt64, "9223372036854775809"),
    ("a", pl.Enum(["a"]), "a"),
    ("a", pl.Categorical, "a"),
    (date(2024, 5, 1), pl.Date, "2024-05-01"),
    (datetime(2024, 5, 1, 9, 30), pl.Datetime, "2024-05-01 09:30:00"),
    (time(9, 30), pl.Time, "09:30:00"),
    (timedelta(minutes=1.5), pl.Duration, "90"),
    ("Crème".encode(), pl.Binary, "Crème"),
    (KEY.bytes, pl.Binary, str(KEY)),
    (UUID(int=1).bytes, pl.Binary, str(UUID(int=1))),
    (["é", None, "b"], pl.List(pl.String), '["é","b"]'),
    ([], pl.List(pl.String), "[]"),
    ([0.7, 2], pl.Array(pl.Float32, 2), '["0.7","2"]'),
]


@pytest.mark.parametrize(("value", "dtype", "cell"), TYPED, ids=str)
def test_each_type_reads_alike_from_parquet_frames_and_structs(tmp_path, value, dtype, cell):
    frame = pl.DataFrame({"x": pl.Series([value, None], dtype=dtype)})
    frame = frame.with_columns(outer=pl.struct(inner=pl.struct("x")))
    frame.write_parquet(path := tmp_path / "t.parquet")
    table = read_table(path)
    assert table.columns == {"x": [cell, ""], "outer.inner.x": [cell, ""]}
    assert table.lists == (set(table.columns) if isinstance(value, list) else set())
    assert table_from_frame(str(path), frame) == table_from_frame(str(path), frame.lazy()) == table
    rows = [{"x": one, "outer": {"inner": {"x": one}}} for one in (value, None)]
    assert table_from_frame(str(path), rows) == table
    assert table_from_frame(str(path), pd.DataFrame(rows, dtype=object)) == table


@pytest.mark.parametrize(
    ("series", "value"),
    [
        (pd.Series([0.7, None], dtype="float32"), 0.7),
        (pd.Series([0.7, None], dtype="float16"), 0.7),
        (pd.Series([0.7, None], dtype="Float32"), 0.7),
        (pd.Series([0.7, None], dtype="float32").astype("category"), 0.7),
        (pd.Series([2**60 + 1, None], dtype="Int64"), 2**60 + 1),
        (pd.Series([True, None], dtype="boolean"), True),
        (pd.Series(["a", None], dtype="string"), "a"),
        (pd.Series([timedelta(seconds=2), None]), 2.0),
        (pd.Series([datetime(2024, 5, 1), None]), "2024-05-01 00:00:00"),
        (pd.Series([np.array([0.7], np.float32), np.nan]), [0.7]),
        (pd.Series([np.timedelta64(10**9, "ns"), np.datetime64("NaT", "s")], dtype=object), 1.0),
        (pd.Series([enum.Enum("Size", {"S": "small"}).S, Decimal("NaN")]), "small"),
    ],
    ids=range(12),
)
def test_pandas_gives_plain_values_and_none_for_every_gap(series, value):
    first, gap = plain_columns(pd.DataFrame({"x": series}))["x"]
    assert (first, type(first), gap) == (value, type(value), None)


@pytest.mark.parametrize(
    ("value", "note"),
    [
        ([{"a": 1}], " is left out: it holds lists of objects"),
        ([[1]], " is left out: it holds lists of lists"),
        (b"\x89PNG", " is left out: it holds binary data"),
        (dict.fromkeys(range(1001), 1), " is left out: it holds objects with over 1,000"),
        (timedelta(1), ": durations are read as seconds"),
    ],
    ids=range(5),
)
def test_a_note_gives_the_true_reason(value, note):
    table = table_from_frame("t", [{"x": value, "y": 1}])
    assert table.notes[0].startswith(f'"x"{note}')
    assert ("x" in table.columns) == ("left out" not in note)


def test_a_maps_keys_are_columns():
    sizes = pl.Series("size", [{"frame": 0.7}, None], pl.Map(pl.String, pl.Float32))
    assert plain_columns(sizes.to_frame()) == {"size.frame": [0.7, None]}


def test_rows_of_different_shapes_lose_nothing():
    rows = [{"plan": {"paid": True}, "tags": ["a"]}, {"plan": "none", "plan.paid": 0, "tags": "b"}]
    assert table_from_frame("t", rows).columns == {
        "plan": ["", "none"],
        "plan.paid": ["true", "0"],
        "tags": ['["a"]', '["b"]'],
    }


def test_lists_stay_lists_when_stacked_and_filtered():
    tables = [Table("a", {"Tags": [""]}), table_from_frame("b", [{"tags": ["x"]}])]
    table = Table.stack(tables).where([False, True])
    assert (table.columns, table.lists) == ({"Tags": ['["x"]']}, {"Tags"})


def test_a_model_answers_a_frame_as_it_does_dicts():
    model, rows = paper.model(), [paper.CUSTOMER, paper.CUSTOMER | {"Age": None}]
    binary = pl.DataFrame(rows).cast(pl.Binary)
    for frame in (pd.DataFrame(rows), binary, binary.lazy()):
        assert model.predict(frame) == model.predict(rows)
