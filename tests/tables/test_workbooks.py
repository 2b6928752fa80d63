import struct
import sys
import zipfile

import pytest
import xlsxwriter

from needrate.models import NeedrateError
from needrate.tables.reader import read_table

TABLE = {(0, 0): 1, (0, 1): 2, (1, 0): 3, (1, 1): 4}


def xlsx(path, cells, number_format="General"):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Empty")
        sheet, style = book.add_worksheet("Ratings"), book.add_format({"num_format": number_format})
        for place, value in cells.items():
            sheet.write(*place, value, style)


def ods(path, cells):
    def gap(kind, count, inside=""):
        repeat = f'table:number-{"rows" if kind == "row" else "columns"}-repeated="{count}"'
        return f"<table:table-{kind} {repeat}>{inside}</table:table-{kind}>" if count else ""

    xml, next_row = "", 0
    for row in sorted({row for row, _ in cells}):
        xml += gap("row", row - next_row, "<table:table-cell/>") + "<table:table-row>"
        next_row, next_column = row + 1, 0
        for column in sorted(column for at, column in cells if at == row):
            value = f'office:value-type="float" office:value="{cells[row, column]}"'
            xml += gap("cell", column - next_column) + f"<table:table-cell {value}/>"
            next_column = column + 1
        xml += "</table:table-row>"
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="S">{xml}</table:table>')


def xlsb(path, cells):
    def record(kind, body=b""):
        code = [kind] if kind < 128 else [kind & 127 | 128, kind >> 7]
        return bytes([*code, len(body)]) + body

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    data = b"".join(
        record(0, struct.pack("<I13x", row)) + record(5, struct.pack("<IId", column, 0, value))
        for (row, column), value in cells.items()
    )
    sheets = record(156, bytes(8) + text("rId1") + text("S"))
    link = '<Relationships><Relationship Id="{}" Type="{}" Target="{}"/></Relationships>'.format
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/"
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("_rels/.rels", link("rId1", kinds + "officeDocument", "xl/workbook.bin"))
        book.writestr("xl/workbook.bin", sheets + record(144) + record(132))
        book.writestr(
            "xl/_rels/workbook.bin.rels", link("rId1", kinds + "worksheet", "worksheets/s.bin")
        )
        book.writestr(
            "xl/worksheets/s.bin", record(148, bytes(16)) + record(145) + data + record(146)
        )


def xls(path, cells):
    def record(kind, body=b""):
        return struct.pack("<HH", kind, len(body)) + body

    def part(kind, body):
        return record(0x809, struct.pack("<HH12x", 0x600, kind)) + body + record(0xA)

    def entry(name, kind, child, start, size):
        name = f"{name}\0".encode("utf-16-le")
        return struct.pack("<64sHBxiii36xiQ", name, len(name), kind, -1, -1, child, start, size)

    numbers = [record(0x203, struct.pack("<HHHd", *at, 0, value)) for at, value in cells.items()]
    stream = part(5, record(0x85, struct.pack("<IHBB1s", 37, 0, 1, 0, b"S")))
    stream = (stream + part(16, b"".join(numbers))).ljust(4096, b"\0")
    # A compound file: its header, a sector of chains, one of entries, and the stream's eight.
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H10x9i", 62, 3, 0xFFFE, 9, 6, 1, 1, 0, 4096, -2, 0, -2, 0, 0
    )
    chains = struct.pack("<10i", -3, -2, *range(3, 10), -2)
    entries = entry("Root Entry", 5, 1, -2, 0) + entry("Workbook", 2, -1, 2, 4096)
    sectors = header.ljust(512, b"\xff") + chains.ljust(512, b"\xff") + entries.ljust(512, b"\0")
    path.write_bytes(sectors + stream)


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")
@pytest.mark.parametrize("write", [xlsx, xlsb, xls, ods])
def test_one_far_off_cell_is_refused_before_it_fills_memory(tmp_path, write):
    write(path := tmp_path / f"t.{write.__name__}", TABLE)
    assert read_table(path).columns == {"1": ["3"], "2": ["4"]}
    write(path, TABLE | {(65_535, 255): 5})
    with pytest.raises(NeedrateError, match=r"needs over 1\d\d MiB.*far from its table"):
        read_table(path)


def test_a_table_away_from_the_corner_keeps_its_places(tmp_path):
    cells = {(2, 1): "Title", (4, 1): "a", (4, 2): "b", (5, 1): 1, (5, 2): 0, (5, 3): 2}
    xlsx(path := tmp_path / "t.xlsx", cells | {(4, 4): "c", (5, 4): 3})
    table = read_table(path)
    assert table.columns == {"a": ["1"], "b": ["0"], "unnamed column 4": ["2"], "c": ["3"]}
    assert table.notes == (
        'read the sheet "Ratings", which has the most rows',
        "the header is on line 5; text above it is skipped",
    )


def test_an_id_of_over_15_digits_must_be_text(tmp_path):
    cells = {(0, 0): "buyer", (1, 0): 10**15 - 1, (2, 0): "1234567890123456"}
    xlsx(path := tmp_path / "t.xlsx", cells)
    assert read_table(path, ids=["buyer"]).columns["buyer"] == ["9" * 15, "1234567890123456"]
    xlsx(path, cells | {(3, 0): 1234567890123450})
    with pytest.raises(NeedrateError, match="row 3 of the data: the id 1234567890123450"):
        read_table(path, ids=["buyer"])


def test_a_duration_is_seconds(tmp_path):
    xlsx(path := tmp_path / "t.xlsx", {(0, 0): "ride", (1, 0): 1.5}, "[h]:mm")
    table = read_table(path)
    assert table.columns == {"ride": ["129600"]}
    assert '"ride": durations are read as seconds' in table.notes
