"""Which of its schema's messages a Protobuf record is.

Protobuf makes a nested message for each map. Confluent's Python serializer counts those, and its
Java one may not. A registry's text also moves them, so an index can mean several messages.
"""

from collections.abc import Iterator, Sequence
from typing import Any


def read_indexes(body: bytes) -> tuple[tuple[int, ...], int]:
    """They are zigzag varints. Also gives where the message starts."""
    numbers: list[int] = []
    end = 0
    while not numbers or len(numbers) <= numbers[0]:
        number = shift = 0
        while True:
            number, shift, end = number | (body[end] & 0x7F) << shift, shift + 7, end + 1
            if body[end - 1] < 0x80:
                break
            if shift > 28:
                raise ValueError("its message index has no end")
        numbers.append(number >> 1)
    return tuple(numbers[1:]) or (0,), end


def names_at(kinds: Sequence[Any], indexes: Sequence[int], counts_entries: bool) -> Iterator[str]:
    """The messages that may be meant, starting with the one that Confluent's readers would take."""
    index, *inner = indexes
    declared = [kind for kind in kinds if not kind.options.map_entry]
    lowest = max(index - (len(kinds) - len(declared)), 0)
    counted = kinds[index : index + 1] if counts_entries else []
    meant = {kind.name: kind for kind in (*counted, *reversed(declared[lowest : index + 1]))}
    for name, kind in meant.items():
        if inner:
            yield from (f"{name}.{n}" for n in names_at(kind.nested_type, inner, counts_entries))
        elif not kind.options.map_entry:
            yield name
