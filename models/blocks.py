"""The compact form of a model's long arrays: blocks that are compressed one by one.

A short array is a plain JSON list. A long one is an object that says which of the file's blocks
hold it. Each block is small, so other threads run between any two while a model loads.
"""

import hashlib
import zlib
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray
from pydantic import (
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    TypeAdapter,
    ValidationInfo,
)

from .attributes import Frozen

MOST_ROWS_WRITTEN_OUT = 500
TEXTS_IN_BLOCK = 10_000

_BYTES_IN_BLOCK = 1 << 19
_MOST_BYTES_UNPACKED = 2 << 30
_TEXTS = TypeAdapter(tuple[str, ...])

Array = tuple[str, ...] | NDArray[Any]


class _Packed(Frozen):
    type: Literal["text", "int32", "int64", "float16", "float32", "float64"]
    shape: tuple[NonNegativeInt, ...]
    blocks: tuple[NonNegativeInt, NonNegativeInt]
    """The position of its first block, and of the one after its last."""


class BlockWriter:
    def __init__(self) -> None:
        self.blocks: list[bytes] = []

    def pack(self, array: Array) -> dict[str, object]:
        first = len(self.blocks)
        self.blocks += (zlib.compress(piece, 1) for piece in _pieces(array))
        return _header(array) | {"blocks": (first, len(self.blocks))}


def hashed(array: Array) -> dict[str, object]:
    """What stands for a long array in a digest, which must not depend on zlib's version."""
    digest = hashlib.sha256()
    for piece in _pieces(array):
        digest.update(piece)
    return _header(array) | {"sha256": digest.hexdigest()}


def _header(array: Array) -> dict[str, object]:
    if isinstance(array, tuple):
        return {"type": "text", "shape": (len(array),)}
    return {"type": array.dtype.name, "shape": array.shape}


def _pieces(array: Array) -> Iterator[bytes]:
    if isinstance(array, tuple):
        for start in range(0, len(array), TEXTS_IN_BLOCK):
            yield msgspec.json.encode(array[start : start + TEXTS_IN_BLOCK])
        return
    flat, step = array.reshape(-1), _BYTES_IN_BLOCK // array.itemsize
    for start in range(0, len(flat), step):
        yield flat[start : start + step].astype(array.dtype.newbyteorder("<")).tobytes()


class BlockReader:
    def __init__(self, blocks: Sequence[bytes]) -> None:
        self._blocks, self._bytes_left = blocks, _MOST_BYTES_UNPACKED

    def unpack(self, reference: object) -> Array:
        packed = _Packed.model_validate(reference)
        pieces = map(self._inflated, self._blocks[slice(*packed.blocks)])
        if packed.type != "text":
            stored_as = np.dtype(packed.type).newbyteorder("<")
            return np.frombuffer(b"".join(list(pieces)), stored_as).reshape(packed.shape)
        texts = tuple(text for piece in pieces for text in _TEXTS.validate_json(piece))
        if (len(texts),) != packed.shape:
            raise ValueError("its blocks do not have its shape")
        return texts

    def _inflated(self, block: bytes) -> bytes:
        inflater = zlib.decompressobj()
        try:
            piece = inflater.decompress(block, self._bytes_left + 1)
        except zlib.error as error:
            raise ValueError(f"a block can't be read ({error})") from None
        self._bytes_left -= len(piece)
        if self._bytes_left < 0 or not inflater.eof:
            raise ValueError(f"a block is cut short, or all pass {_MOST_BYTES_UNPACKED >> 30} GiB")
        return piece


def _read_texts(given: object, info: ValidationInfo) -> tuple[str, ...]:
    if isinstance(given, dict) and info.context:
        given = info.context.unpack(given)
        if isinstance(given, tuple):
            return given
    return _TEXTS.validate_python(given)


def _read_numbers(given: object, info: ValidationInfo) -> NDArray[Any]:
    if isinstance(given, dict) and info.context:
        given = info.context.unpack(given)
    try:
        numbers = np.asarray(given)
    except ValueError:
        raise ValueError("it needs rows of numbers, all of one length") from None
    if numbers.dtype.kind not in "if" or not numbers.ndim or not np.isfinite(numbers).all():
        raise ValueError("it needs rows of numbers, all finite")
    return numbers


def _write(array: Array, info: SerializationInfo) -> Any:
    """The context is a function that gives what stands for a long array."""
    if info.context and len(array) > MOST_ROWS_WRITTEN_OUT:
        return info.context(array)
    return array if isinstance(array, tuple) else array.tolist()


Texts = Annotated[tuple[str, ...], PlainValidator(_read_texts), PlainSerializer(_write)]
Numbers = Annotated[NDArray[Any], PlainValidator(_read_numbers), PlainSerializer(_write)]
"""Of any shape. A field of this type needs a value: pydantic can't compare it with a default."""
