"""Finds products by what people call them."""

from heapq import nsmallest

from needrate.recommend.catalogue import Catalogue

MOST_FOUND = 10


def search(catalogue: Catalogue, typed: str) -> list[int]:
    """Those whose titles have all the words, the shortest first."""
    words = typed.casefold().split()
    titles = (catalogue.title(at).casefold() for at in range(len(catalogue)) if words)
    found = (
        (len(title), title, at)
        for at, title in enumerate(titles)
        if all(map(title.__contains__, words))
    )
    return [at for _, _, at in nsmallest(MOST_FOUND, found)]


def meant(catalogue: Catalogue, typed: str) -> list[int]:
    """The product with this id, or else those with this title, or else what `search` finds."""
    if (at := catalogue.lookup[typed]) >= 0:
        return [at]
    found = search(catalogue, typed)
    return [at for at in found if catalogue.title(at).casefold() == typed.casefold()] or found
