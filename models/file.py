"""Reads and writes the model file."""

import codecs
import hashlib
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import msgspec
from pydantic import ValidationError

from needrate.common.errors import NeedrateError, first_problem
from needrate.common.files import read_file, write_file

from .document import FORMAT, Document

MAX_BYTES = {1: 16 << 20, 2: 256 << 20}
"""By format."""


def check_size(size: int, source: str, written_as: int = FORMAT) -> None:
    if size > (most := MAX_BYTES.get(written_as, MAX_BYTES[FORMAT])):
        raise NeedrateError(
            f"{source} is over the {most >> 20} MiB that a model may take; train it"
            " with a lower --max-experts, or --ignore columns with many long values"
        )


class _Header(msgspec.Struct):
    format: int


class ModelFile:
    def __init__(self, document: Document) -> None:
        self.document = document

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Open a model file. Raises NeedrateError if it is missing, damaged or too new."""
        return cls.from_json(read_file(Path(path), MAX_BYTES[FORMAT] + 1), source=str(path))

    def save(self, path: str | PathLike[str]) -> None:
        write_file(Path(path), self.to_json())

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of what scoring uses. Models with one digest give the same answers."""
        used = self.document.model_dump(exclude={"training"}, exclude_defaults=True)
        return hashlib.sha256(msgspec.json.encode(used, order="sorted")).hexdigest()

    @classmethod
    def from_json(cls, content: bytes, source: str) -> Self:
        check_size(len(content), source)
        content = content.removeprefix(codecs.BOM_UTF8)
        try:
            written_as = msgspec.json.decode(content, type=_Header).format
        except (ValueError, RecursionError) as error:
            raise NeedrateError(
                f"{source} is not a needrate model ({error}); `needrate train` makes one"
            ) from None
        if written_as > FORMAT:
            raise NeedrateError(
                f"{source} has model format {written_as}, and this needrate reads up to {FORMAT};"
                " upgrade needrate"
            )
        check_size(len(content), source, written_as)
        try:
            return cls(Document.model_validate_json(content))
        except ValidationError as error:
            place, problem = first_problem(error)
            raise NeedrateError(
                f"{source} is damaged{place and f' at {place}'}: {problem}; export it again"
            ) from None

    def to_json(self) -> bytes:
        """The model file, with a line for each attribute and expert so that it reads and diffs."""
        fields = []
        unknown_to_1 = {"training": {"by_group"}} if self.document.format == 1 else None
        for name, value in self.document.model_dump(
            exclude_none=True, exclude=unknown_to_1
        ).items():
            if name in ("attributes", "experts") and value:
                text = b"[\n    " + b",\n    ".join(map(_one_line, value)) + b"\n  ]"
            else:
                text = _one_line(value)
            fields.append(b'  "%s": %s' % (name.encode(), text))
        return b"{\n" + b",\n".join(fields) + b"\n}\n"

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_json, (self.to_json(), "a pickled model")


def _one_line(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=0)
