"""Columns of tags: each common tag becomes an attribute."""

import json
from collections import Counter
from itertools import chain

from needrate.common.tags import tags_in, written_list
from needrate.models.attributes import Tag

from .cells import Cells

MAX_TAGS = 100

_SEPARATORS = "|;,/"


def separator_of(cells: Counter[str]) -> str:
    """The first of the usual ones that any cell has. A tag may well hold one of the later."""
    texts = [cell for cell in cells if written_list(cell) is None]
    return next((one for one in _SEPARATORS if any(one in text for text in texts)), "|")


def tag_attributes(name: str, column: list[str]) -> tuple[list[Tag], str]:
    """And what to tell the user."""
    separator = separator_of(counts := Counter(column))
    tags = {cell: tags_in(cell, separator) for cell in counts}
    known = [tags[cell] for cell in column if tags[cell] is not None]
    cells = Cells(list(chain.from_iterable(dict.fromkeys(own or ()) for own in known)), flags=False)
    varying = [at for at, count in enumerate(cells.counts.tolist()) if count < len(known)]
    kept = sorted(sorted(varying, key=lambda at: -cells.counts[at])[:MAX_TAGS])
    if not kept:
        return [], "left out: its tags are the same in every row"
    note = f"{len(cells.keys):,} tags"
    if len(varying) > MAX_TAGS:
        note += f", of which the {MAX_TAGS} commonest are kept"
    if len(known) < len(column):
        note += f"; unknown in {len(column) - len(known):,} of the rows"
    shares = (cells.counts / len(known)).round(6).tolist()
    return [
        Tag(
            column=name,
            tag=cells.values[at],
            separator=separator,
            shares=(round(1 - shares[at], 6), shares[at]),
        )
        for at in kept
    ], note


def looks_like_tags(column: list[str]) -> bool:
    """Cells that combine a few short words in many ways."""
    separator = separator_of(counts := Counter(filter(None, column)))
    lists = [tags_in(cell, separator) or [] for cell in counts]
    uses = Counter(chain.from_iterable(lists))
    is_combined = sum(len(tags) > 1 for tags in lists) > len(lists) / 4
    are_words = all(len(tag) < 40 for tag in uses) and not all(map(str.isdigit, uses))
    return is_combined and are_words and uses.total() > 1.5 * len(uses)


def as_lists(column: list[str]) -> list[str]:
    """For a column that has no attribute to say what its separator is."""
    separator = separator_of(counts := Counter(column))
    tags = {cell: tags_in(cell, separator) for cell in counts}
    lists = {cell: json.dumps(tags[cell], ensure_ascii=False) for cell in counts}
    return ["" if tags[cell] is None else lists[cell] for cell in column]


def tidied(column: list[str], separator: str) -> list[str]:
    """One spelling for lists and for text, so that both give the same model."""

    def text(cell: str) -> str:
        if (tags := tags_in(cell, separator)) is None:
            return ""
        joined = separator.join(tags)
        return joined if tags_in(joined, separator) == tags else json.dumps(tags)

    return list(map({cell: text(cell) for cell in set(column)}.__getitem__, column))
