"""Reads and writes the model file."""

import codecs
import hashlib
import io
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import msgspec
from pydantic import ValidationError

from needrate.common.errors import NeedrateError, first_problem
from needrate.common.files import read_file, write_file

from .blocks import BlockReader, BlockWriter, hashed
from .document import Document
from .upgrade import upgrade

FORMAT = 3
MAX_BYTES = 256 << 20

_A_LINE_EACH = ("attributes", "experts", "blocks")


def check_size(size: int, source: str) -> None:
    if size > MAX_BYTES:
        raise NeedrateError(
            f"{source} is over the {MAX_BYTES >> 20} MiB that a model may take; train it"
            " with a lower --max-experts, or --ignore columns with many long values"
        )


class _Header(msgspec.Struct):
    format: int
    blocks: list[bytes] = []


class ModelFile:
    def __init__(self, document: Document) -> None:
        self.document = document

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Open a model file. Raises NeedrateError if it is missing, damaged or too new."""
        return cls.from_json(read_file(Path(path), MAX_BYTES + 1), source=str(path))

    def save(self, path: str | PathLike[str]) -> None:
        write_file(Path(path), self.to_json())

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of what scoring uses. Models with one digest give the same answers."""
        return _digest({"format": FORMAT} | self.document.scored_fields(hashed))

    @classmethod
    def from_json(cls, content: bytes, source: str) -> Self:
        check_size(len(content), source)
        try:
            header, fields = _parse(content.removeprefix(codecs.BOM_UTF8))
        except (ValueError, RecursionError) as error:
            raise NeedrateError(
                f"{source} is not a needrate model ({error}); `needrate train` makes one"
            ) from None
        if header.format > FORMAT:
            raise NeedrateError(
                f"{source} has model format {header.format}, and this needrate reads up to"
                f" {FORMAT}; upgrade needrate"
            )
        try:
            if header.format < FORMAT:
                document, covered = upgrade(fields)
                model = cls(document)
                model.digest = _digest(covered)
            else:
                del fields["format"]
                model = cls(Document.model_validate(fields, context=BlockReader(header.blocks)))
        except ValueError as error:
            place, problem = (
                first_problem(error) if isinstance(error, ValidationError) else ("", str(error))
            )
            raise NeedrateError(
                f"{source} is damaged{place and f' at {place}'}: {problem}; export it again"
            ) from None
        model._content = content
        return model

    def to_json(self) -> bytes:
        """The model file. One that was loaded is given back byte for byte, whatever its format."""
        return self._content

    @cached_property
    def _content(self) -> bytes:
        """With a line for each attribute and expert, so that it reads and diffs."""
        writer = BlockWriter()
        fields = self.document.model_dump(exclude_none=True, context=writer.pack)
        fields = {"format": FORMAT, **fields, "blocks": writer.blocks}
        lines = []
        for name, value in fields.items():
            if name in _A_LINE_EACH and value:
                text = b"[\n    " + b",\n    ".join(map(_one_line, value)) + b"\n  ]"
            else:
                text = _one_line(value)
            lines.append(b'  "%s": %s' % (name.encode(), text))
        return b"{\n" + b",\n".join(lines) + b"\n}\n"

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_json, (self.to_json(), "a pickled model")


def _parse(content: bytes) -> tuple[_Header, dict[str, Any]]:
    """Blocks on lines of their own are parsed one by one, since a parser holds the GIL."""
    rest, blocks, in_blocks = [], [], False
    for line in io.BytesIO(content):
        if in_blocks and line.startswith(b'    "'):
            blocks.append(msgspec.json.decode(line.rstrip(b",\n"), type=bytes))
        else:
            rest.append(line)
            in_blocks = line == b'  "blocks": [\n'
    fields = msgspec.json.decode(b"".join(rest), type=dict[str, Any])
    header = msgspec.convert(fields, _Header)
    header.blocks[:0] = blocks
    fields.pop("blocks", None)
    return header, fields


def _digest(fields: dict[str, Any]) -> str:
    return hashlib.sha256(msgspec.json.encode(fields, order="sorted")).hexdigest()


def _one_line(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=0)
