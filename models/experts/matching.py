"""Preconditions in numbers, and which of them imply which."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, groupby

Clause = tuple[int, frozenset[int]]
"""A condition in numbers: an attribute's position, and the levels it may have."""

Precondition = tuple[Clause, ...]
"""Clauses on distinct attributes, in the attributes' order."""


def implications(preconditions: Sequence[Precondition]) -> list[tuple[int, int]]:
    """The (general, specific) pairs of positions, where the second strictly implies the first."""
    clauses, numbered = _numbered(preconditions)
    wider: list[list[int]] = []
    for _, group in groupby(enumerate(clauses), key=lambda entry: entry[1][0]):
        siblings = [(number, levels) for number, (_, levels) in group]
        wider += [[n for n, other in siblings if levels <= other] for _, levels in siblings]

    # In a trie of the preconditions, each one finds those it implies by widening or skipping.
    children: list[dict[int, int]] = [{}]
    ending_at = defaultdict(list)
    ends = []
    for position, precondition in enumerate(numbered):
        node = 0
        for clause in precondition:
            node = children[node].setdefault(clause, len(children))
            if node == len(children):
                children.append({})
        ending_at[node].append(position)
        ends.append(node)
    found = []
    for specific, precondition in enumerate(numbered):
        nodes = [0]
        for clause in precondition:
            nodes += [children[at][n] for at in nodes for n in wider[clause] if n in children[at]]
        nodes.remove(ends[specific])
        found += [(general, specific) for node in nodes for general in ending_at.get(node, ())]
    return sorted(found)


def _numbered(preconditions: Sequence[Precondition]) -> tuple[list[Clause], list[list[int]]]:
    """The distinct clauses in the attributes' order, and each precondition as their numbers."""
    distinct = set(chain.from_iterable(preconditions))
    clauses = sorted(distinct, key=lambda clause: (clause[0], sorted(clause[1])))
    number = {clause: position for position, clause in enumerate(clauses)}.__getitem__
    return clauses, [list(map(number, precondition)) for precondition in preconditions]
