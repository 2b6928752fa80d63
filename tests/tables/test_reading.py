import json

import polars as pl
import pytest

from needrate.models import NeedrateError
from needrate.tables.decimal_marks import with_decimal_points
from needrate.tables.reader import read_table
from needrate.tables.table import Table

CLEAN = 'Café,Price,Rating\nnoir,1.5,good\n"a, b",1200.25,bad\ncrème,,good\n'
COLUMNS = {
    "Café": ["noir", "a, b", "crème"],
    "Price": ["1.5", "1200.25", ""],
    "Rating": ["good", "bad", "good"],
}
FRAME = pl.DataFrame(COLUMNS | {"Price": [1.5, 1200.25, None]})


def read(folder, content, name="table.csv", **options):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(folder / name, **options)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").rstrip(),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("windows-1252"),
        CLEAN.encode().replace("è".encode(), "è".encode("windows-1252")),
        CLEAN.replace("Rating\n", "Rating\n----,-,\n"),
        CLEAN + "Total,1201.75,\n",
        "Ratings, spring\n\n" + CLEAN,
        "Ratings,,\n,,\n" + CLEAN + "Exported today\n",
        "Café;Price;Rating\nnoir;1,5;good\na, b;1.200,25;bad\ncrème;;good\n",
        "Café\tPrice\tRating\n noir \t1.5\tgood\na, b\t1,200.25\tbad\ncrème\t\tgood\n",
    ],
    ids=range(15),
)
def test_text_saved_another_way_gives_the_same_table(tmp_path, content):
    assert read(tmp_path, content).columns == COLUMNS


@pytest.mark.parametrize(
    ("name", "write"),
    [("t.xlsx", "write_excel"), ("t.PARQUET", "write_parquet"), ("t.jsonl", "write_ndjson")],
)
def test_other_formats_give_the_same_table(tmp_path, name, write):
    getattr(FRAME, write)(tmp_path / name)
    assert read_table(tmp_path / name).columns == COLUMNS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_json_lines_may_start_with_a_byte_order_mark(tmp_path, encoding):
    content = FRAME.write_ndjson().replace("\n", "\r\n").encode(encoding)
    assert read(tmp_path, content, "t.jsonl").columns == COLUMNS


def test_a_number_that_could_be_either_of_two_asks_for_the_mark(tmp_path):
    content = "Price;Rating\n1,234;good\n5,678;bad\n"
    with pytest.raises(NeedrateError, match=r'column "Price": "1,234".*--decimal'):
        read(tmp_path, content)
    assert read(tmp_path, content, decimal="comma").columns["Price"] == ["1.234", "5.678"]
    assert read(tmp_path, content, decimal="point").columns["Price"] == ["1234", "5678"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "has no rows"),
        ("t.csv", "a,b\n", "has no rows"),
        ("t.csv", "a,b,a\n1,2,3\n", 'two columns named "a"'),
        ("t.csv", "a,b,c\n1,2,3\n1,2,3,4\n", "line 3: 4 cells"),
        ("t.csv", 'a,b\n1,2\n"3,4\n5,6\n', "line 3: .*close the quote"),
        ("t.csv", b"PK\x03\x04\0\0\0\x01", "is not text"),
        ("t.xlsx", CLEAN, "is not a workbook"),
        ("t.parquet", CLEAN, "is not Parquet"),
        ("t.jsonl", json.dumps({"a": 1}) + "\n[2]\n", "line 2: .*one JSON object"),
        ("t.jsonl", b'{"a": "\xc3\xa9"}\n\n{"a": "\xe9"}', "line 3: the byte 0xE9 .* as UTF-8"),
        ("t.jsonl", '{"a": 1}'.encode("utf-16")[:-1], "is damaged UTF-16"),
        ("t.jsonl", b"\x1f\x8b\x08\0\0\0", "is not text"),
    ],
)
def test_a_bad_file_is_refused_with_the_place(tmp_path, name, content, message):
    with pytest.raises(NeedrateError, match=message):
        read(tmp_path, content, name)


def test_stacked_tables_match_columns_by_name_and_leave_gaps():
    first, second = Table("a", {"X": ["1"], "Y": ["2"]}), Table("b", {"z": ["4"], "x": ["3"]})
    stacked = Table.stack([first, second])
    assert stacked.columns == {"X": ["1", "3"], "Y": ["2", ""], "z": ["", "4"]}
    assert "b: lacks Y; those cells are unknown" in stacked.notes


def test_rows_far_down_a_file_are_tidied_and_checked_as_the_first_are(tmp_path):
    rows = ["id,n,note"] + [f"a{n},{n},x" for n in range(1000)]
    rows[300], rows[500], rows[700], rows[900] = " , ,", "id,n,note", " b ,'=1,", "c,2"
    (path := tmp_path / "long.csv").write_text("\n".join([*rows, "Total,9,"]))
    table = read_table(path)
    assert (len(table), table.columns["id"][-1]) == (998, "a999")
    assert [table.to_dicts()[at] for at in (697, 897)] == [
        {"id": "b", "n": "=1"},
        {"id": "c", "n": "2"},
    ]
    path.write_text("\n".join([*rows, "d,1,x,y"]))
    with pytest.raises(NeedrateError, match="line 1002: 4 cells"):
        read_table(path)


def test_one_thousands_mark_is_found_in_a_column_so_long_that_it_is_sampled():
    cells = [f"{n}.5" for n in range(110_000)]
    cells[7] = "1,234.5"
    assert with_decimal_points(Table("t", {"n": cells}), None).columns["n"][7] == "1234.5"


@pytest.mark.parametrize(
    "titles", [['"Big" lamp', "Mug", "Rug"], ['"Big lamp', "Mug", 'Rule 12"'], ["Mug", '"Rug']]
)
def test_between_tabs_a_quote_that_closes_no_cell_is_text(tmp_path, titles):
    rows = "".join(f"p{n}\t{title}\t5\n" for n, title in enumerate(titles))
    assert read(tmp_path, f"id\ttitle\tprice\n{rows}").columns["title"] == titles


def test_a_spreadsheets_quotes_between_tabs_still_hold_a_cell(tmp_path):
    content = 'id\tprice\ttitle\na\t5\t"Big\n\nlamp"\nb\t6\t"Rule 12"""\nc\t7\t"x\ty"\nd\t8\tz\n'
    assert read(tmp_path, content).columns["title"] == ["Big\n\nlamp", 'Rule 12"', "x\ty", "z"]


def test_a_quote_that_swallows_rows_is_refused(tmp_path):
    with pytest.raises(NeedrateError, match="line 2: a quote takes in the lines up to 4"):
        read(tmp_path, 'id,title,price\na,"Big lamp,5\nb,Mug,6\nc,Rule 12",7\nd,Rug,8\n')


def test_a_cell_may_be_long_up_to_a_limit(tmp_path):
    text = "Soft; warm, and light.\n" * 10_000 + "Wool"
    content = f'id,text,price\na,"{text}",5\nb,short,6\n'
    assert read(tmp_path, content).columns["text"] == [text, "short"]
    with pytest.raises(NeedrateError, match=r"line 2: .*limit.*shorten the cell"):
        read(tmp_path, f"id,text,price\na,{'x' * 4_000_001},5\n")
