"""Gzip, JSON arrays, folders of Parquet parts, and the choice of separator."""

import gzip
import json
import tracemalloc

import polars as pl
import pytest

from needrate.models import NeedrateError
from needrate.tables.reader import read_table

FRAME = pl.DataFrame({"bike": ["Otter", "Comet"], "stars": [5, 3]})
COLUMNS = {"bike": ["Otter", "Comet"], "stars": ["5", "3"]}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", FRAME.write_csv()),
        ("t.tsv", FRAME.write_csv(separator="\t")),
        ("t.jsonl", FRAME.write_ndjson()),
        ("t.json", FRAME.write_json()),
        ("t.json", "\ufeff\n" + json.dumps(FRAME.to_dicts(), indent=2)),
    ],
)
def test_text_reads_the_same_plain_and_gzipped(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    (tmp_path / f"{name}.GZ").write_bytes(gzip.compress(text.encode()))
    assert read_table(tmp_path / name).columns == COLUMNS
    assert read_table(tmp_path / f"{name}.GZ").columns == COLUMNS


def test_a_gzip_bomb_is_refused_in_little_memory(tmp_path):
    (path := tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"a,b\n" * 2**20) * 50)
    tracemalloc.start()
    with pytest.raises(NeedrateError, match=r"unpacks to over 64 MiB.*gunzip"):
        read_table(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**23


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv.gz", b"a,b\n1,2\n", "not a whole gzip file"),
        ("t.csv.gz", gzip.compress(b"a,b\n1,2\n", mtime=0)[:-9], "not a whole gzip file"),
        ("t.json", b'[\n{"a": 1},\n{"a": }\n]', "line 3: Expecting value"),
        ("t.json", b'[\n{"a": "\xe9"}]', "line 2: the byte 0xE9"),
        ("t.json", b'[{"a": 1}, 2]', "item 2: 2; .* array of objects"),
        ("t.json", b'{"rows": [[1]]}', 'no rows.*"rows" is left out'),
        ("t.json", b'{"a": "\\ud800"}', "line 1: .*surrogates"),
        ("t.json", b'{"a":' * 700 + b"1" + b"}" * 700 + b"x", "line 1"),
        ("t.json", b'{"a": {"b": 1}, "a.b": 2}', 'two columns named "a.b"'),
    ],
    ids=range(9),
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(NeedrateError, match=message):
        read_table(tmp_path / name)


def test_pythons_nan_and_infinity_are_unknown_and_long_integers_exact(tmp_path):
    (path := tmp_path / "t.jsonl").write_text(
        f'{{"a": NaN, "b": {10**30 + 1}}}\n{{"a": -Infinity, "b": "NaN"}}'
    )
    assert read_table(path, ids=["b"]).columns == {"a": ["", ""], "b": [str(10**30 + 1), "NaN"]}


def test_a_typed_number_keeps_its_point_whatever_the_text_beside_it_uses(tmp_path):
    (path := tmp_path / "t.jsonl").write_text('{"weight": 1.234, "price": "1,5"}')
    assert read_table(path).columns == {"weight": ["1.234"], "price": ["1.5"]}


def test_a_folder_is_its_parts_with_partitions_as_columns(tmp_path):
    for stars, name in enumerate(
        [
            "store=007/city=New%20York/part-9.snappy.parquet",
            "store=007/city=New%20York/part-10.snappy.parquet",
            "store=7/city=__HIVE_DEFAULT_PARTITION__/000000000000",
            "_temporary/0/part-0.parquet",
        ]
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame({"stars": [stars]}).write_parquet(tmp_path / name)
    pl.DataFrame(schema={"stars": pl.Int64}).write_parquet(tmp_path / "store=7/empty.parquet")
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "store=7/.part-0.parquet.crc").write_bytes(b"crc")
    assert read_table(tmp_path).columns == {
        "stars": ["0", "1", "2"],
        "store": ["007", "007", "7"],
        "city": ["New York", "New York", ""],
    }


@pytest.mark.parametrize(
    ("name", "message"),
    [("_SUCCESS", "no Parquet files"), ("t.csv", "t.csv is not Parquet"), ("_delta_log", "Delta")],
)
def test_a_folder_of_anything_else_is_refused(tmp_path, name, message):
    (tmp_path / name).write_text("a,b\n1,2\n")
    with pytest.raises(NeedrateError, match=message):
        read_table(tmp_path)


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("title", ["", "Films\n"])
def test_bars_between_tags_are_not_the_separator(tmp_path, separator, title):
    # Rows that leave off an empty last cell make the bars the more regular.
    text = title + "film,genres,year\n" + "x,a|b|c|d|e,1995\ny,a|b|c|d|e\n" * 5
    (path := tmp_path / "t.csv").write_text(text.replace(",", separator))
    assert read_table(path).columns["genres"] == ["a|b|c|d|e"] * 10


def test_bars_in_the_header_are_the_separator(tmp_path):
    (path := tmp_path / "t.csv").write_text("Films, 1995\nfilm|year|stars\nx, y|1|2\nz, y|3|4\n")
    assert read_table(path).columns["film"] == ["x, y", "z, y"]
