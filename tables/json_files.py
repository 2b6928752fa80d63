"""Reads JSON Lines, or one JSON array."""

import codecs
import json
import re
from typing import Any

from needrate.common.errors import NeedrateError

JSON_ENDINGS = (".jsonl", ".ndjson", ".json")

_ARRAY = re.compile(rb"\s*\[")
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
    else:
        place, rule = "line", _LINES_RULE
        lines = enumerate(content.splitlines(), 1)
        values = {at: _parsed(line, source, at, rule) for at, line in lines if line.strip()}
    for number, value in values.items():
        if not isinstance(value, dict):
            raise NeedrateError(f"{source}, {place} {number}: {json.dumps(value):.40}; {rule}")
    return list(values.values())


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
