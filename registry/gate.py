"""The checks that a new version must pass to replace the live one without --force."""

from collections.abc import Iterator, Sequence

from needrate.common.errors import NeedrateError
from needrate.common.lookup import Lookup
from needrate.common.values import canonical
from needrate.events.placements import Placements
from needrate.models import Model
from needrate.models.attributes import Category, Tag
from needrate.models.document import BESTSELLERS, Document
from needrate.models.placement_check import misfits

from .documents import Rollout, Version

_CLEARLY_WORSE = 1.05
_LEAST_SHARED = 0.1
_FEWEST_BOUGHT_AGAIN = 10


class Gated(NeedrateError):
    """The version is stored, but is not live."""

    def __init__(self, name: str, version: int, objections: Sequence[str]) -> None:
        self.version = version
        super().__init__(
            f"{name}@{version} is stored but not live, because {', and '.join(objections)}. To"
            " make it live all the same, add --force"
        )


def objections(new: Version, live: Version, rollout: Rollout | None) -> Iterator[str]:
    if live.ratings.column:  # A shop's first returns or reviews are no fault.
        yield from rating_differences(new, live)
    yield from _differences("columns", new.columns, live.columns)
    if (held := new.held_back) and held.log_loss > _CLEARLY_WORSE * held.base_log_loss:
        yield (
            f"it did worse than the base rates on held-back rows (log-loss {held.log_loss:.3f}"
            f" against {held.base_log_loss:.3f})"
        )
    yield from _of_lists(new, live)
    rated = (new.rows, live.rows) if live.ratings.column else (None, None)
    for ours, theirs in (new.log_rows, live.log_rows), rated:
        if ours and theirs and 2 * ours < theirs:
            yield f"it has under half the live version's rows ({ours:,} against {theirs:,})"
            break
    if rollout:
        yield f"a rollout of version {rollout.candidate.version} is {rollout.state}"


def _of_lists(new: Version, live: Version) -> Iterator[str]:
    """Each version was measured on its own latest choices, so bestsellers are the yardstick."""
    if live.log_rows and not new.log_rows:
        yield "it has no choices, so its lists would go by satisfaction alone"
    if not new.lists:
        return
    at_best = new.lists.ours + 2 * new.lists.errors[BESTSELLERS]
    if at_best < (plain := new.lists.ndcg[BESTSELLERS]):
        yield (
            f"its lists did worse than bestsellers on held-back choices (NDCG@10"
            f" {new.lists.ours:.3f} against {plain:.3f})"
        )
    elif before := live.lists:
        lead = before.ours - before.ndcg[BESTSELLERS]
        if 2 * (at_best - plain) < lead - 2 * before.errors[BESTSELLERS]:
            yield (
                "its lists lead bestsellers by under half as much as the live version's did"
                f" (NDCG@10 {new.lists.ours - plain:+.3f} against {lead:+.3f})"
            )


def nothing_in_common(new: Document, live: Document) -> Iterator[str]:
    """An export from another shop, or with recoded values, would not know today's events."""
    ours, theirs = _values(new), _values(live)
    for name, (what, values) in ours.items():
        _, others = theirs.get(name, ("", ()))
        shared = int((Lookup(values).codes(others) >= 0).sum())
        if shared < _LEAST_SHARED * min(len(values), len(others)):
            example = f'"{values[0]:.50}" against "{others[0]:.50}"'
            yield f"it has {shared or 'no'} {what} in common with the live version ({example})"


def losses(new: Document, live: Document) -> Iterator[str]:
    """What an export with an emptied column, or without its minus signs, would cost."""
    if live.products and live.products.titles and new.products and not new.products.titles:
        yield "its products have no titles, and the live version's have"
    if live.ratings.of_returns and not new.ratings.labels:
        yield "it has too few returns to learn satisfaction from, and the live version had enough"
    if new.choices and live.choices:
        ours, theirs = new.choices.bought_again(), live.choices.bought_again()
        if 10 * ours + _FEWEST_BOUGHT_AGAIN < theirs:
            yield f"customers come back to {ours:,} of its products, against {theirs:,}"


def broken_placements(placements: Placements, new: Model, live: Model) -> Iterator[str]:
    """What fits neither is no fault of the new one: it may be a column of the store alone."""
    if problems := misfits(placements, new):
        for key in sorted(problems.keys() - misfits(placements, live).keys()):
            yield f"a placement does not fit it ({problems[key]})"


def _values(document: Document) -> dict[str, tuple[str, Sequence[str]]]:
    """By column."""
    found: dict[str, tuple[str, Sequence[str]]] = {}
    for column, attributes in document.attributes_by_column.items():
        tags = [attribute.tag for attribute in attributes if isinstance(attribute, Tag)]
        if values := attributes[0].values if isinstance(attributes[0], Category) else tags:
            found[canonical(column)] = f'values of "{column}"', values
    if products := document.products:
        found.pop(canonical(products.column), None)
        found[""] = "products", products.ids
    return found


def rating_differences(new: Version, live: Version) -> list[str]:
    return _differences("ratings", new.ratings.labels, live.ratings.labels) or _differences(
        "satisfied ratings", new.ratings.satisfied, live.ratings.satisfied
    )


def _differences(what: str, new: Sequence[str], live: Sequence[str]) -> list[str]:
    def only_in(some: Sequence[str], others: Sequence[str]) -> str:
        known = set(map(canonical, others))
        return ", ".join(f'"{name}"' for name in some if canonical(name) not in known)

    changes = {"adds": only_in(new, live), "lacks": only_in(live, new)}
    listed = "; ".join(f"it {verb} {names}" for verb, names in changes.items() if names)
    return [f"its {what} differ from the live version's ({listed})"] if listed else []
