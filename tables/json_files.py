"""Reads JSON Lines, or one JSON array."""

import codecs
import json
import re
from typing import Any

from needrate.common.errors import NeedrateError

JSON_ENDINGS = (".jsonl", ".ndjson", ".json")

_ARRAY = re.compile(rb"\s*\[")
_PAGE = re.compile(rb'\s*\{\s*"(orders|products|customers|reviews|items)"\s*:\s*\[\s*\{')
_PAGING = {"search_criteria", "total_count"}
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_LINES_RULE = "each line must hold one JSON object"
_ARRAY_RULE = "the file must hold one JSON array of objects, or one JSON object a line"


def json_lines(content: bytes, source: str) -> list[bytes]:
    """A file's lines, unchecked, so that a bad byte spoils only its own; or its array's items."""
    content = _in_utf8(content, source)
    if not _ARRAY.match(content):
        return content.splitlines()
    items = _parsed(content, source, 1, _ARRAY_RULE)
    return [json.dumps(item, ensure_ascii=False).encode() for item in items]


def json_objects(content: bytes, source: str) -> list[dict[str, Any]]:
    content = _in_utf8(content, source)
    if _ARRAY.match(content):
        place, rule = "item", _ARRAY_RULE
        values = dict(enumerate(_parsed(content, source, 1, rule), 1))
    elif _PAGE.match(content) and not re.search(rb"\}[ \r]*\n\{", content):
        place, rule = "item", _ARRAY_RULE
        values = {1: _parsed(content, source, 1, rule)}
    else:
        place, rule = "line", _LINES_RULE
        lines = enumerate(content.splitlines(), 1)
        values = {at: _parsed(line, source, at, rule) for at, line in lines if line.strip()}
    for number, value in values.items():
        if not isinstance(value, dict):
            raise NeedrateError(f"{source}, {place} {number}: {json.dumps(value):.40}; {rule}")
    return _with_children_nested([row for value in values.values() for row in _rows_in(value)])


def _rows_in(value: dict[str, Any]) -> list[dict[str, Any]]:
    """The APIs of shops wrap each page of rows, as in {"orders": […]}."""
    if len(value) <= 1 + len(_PAGING) and len(names := value.keys() - _PAGING) == 1:
        rows = value[names.pop()]
        if rows and isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
            return rows
    return [value]


def _with_children_nested(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Shopify's bulk export has a line for each variant, or each line of an order."""
    if not any("__parentId" in row for row in rows):
        return rows
    parents = {str(row.get("id")): row for row in rows if "__parentId" not in row}
    for row in rows:
        if parent := parents.get(name := str(row.get("__parentId"))):
            kind = "variants" if "/Product/" in name else "lineItems"
            if re.search("/(ProductVariant|LineItem)/|^None$", str(row.get("id"))):
                parent.setdefault(kind, []).append(row)
    return [row for row in rows if "__parentId" not in row]


def _in_utf8(content: bytes, source: str) -> bytes:
    encoding = json.detect_encoding(content)
    if encoding.startswith("utf-8"):
        content = content.removeprefix(codecs.BOM_UTF8)
    else:  # PowerShell writes UTF-16.
        try:
            content = content.decode(encoding, "surrogatepass").encode(errors="surrogatepass")
        except UnicodeDecodeError as error:
            raise NeedrateError(
                f"{source} is damaged {encoding.upper()} ({error.reason}); save it again as UTF-8"
            ) from None
    if re.match(rb"[^\r\n\0]*\0", content):
        raise NeedrateError(
            f"{source} is not text; save it as JSON Lines in UTF-8, or name it .gz if it is gzipped"
        )
    return content


def _parsed(content: bytes, source: str, line: int, rule: str) -> Any:
    """By Python's own parser, which takes the NaN and Infinity that Python writes."""
    try:
        value = json.loads(text := content.decode())
        if _SURROGATE.search(text):  # Half of a pair parses, but could never be written again.
            json.dumps(value, ensure_ascii=False).encode()
    except UnicodeDecodeError as error:
        line += content.count(b"\n", 0, error.start)
        raise NeedrateError(
            f"{source}, line {line}: the byte 0x{content[error.start]:02X} is not UTF-8, which"
            " JSON must be; correct that line, or save the file as UTF-8"
        ) from None
    except json.JSONDecodeError as error:
        raise NeedrateError(
            f"{source}, line {line + error.lineno - 1}: {error.msg} (column {error.colno}); {rule}"
        ) from None
    except (ValueError, RecursionError) as error:
        raise NeedrateError(f"{source}, line {line}: {error}; {rule}") from None
    return value
