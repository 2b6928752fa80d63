"""Whether placements fit a model and its catalogue. Each problem starts with its key."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from needrate.common.errors import suggest
from needrate.events.placements import Layer, Placements
from needrate.events.types import ProfileEvent
from needrate.recommend.anchors import anchored
from needrate.recommend.conditions import read_conditions
from needrate.recommend.query import InvalidQuery

if TYPE_CHECKING:
    from .model import Model

_MOST_SUGGESTED = 5000


def misfits(placements: Placements, model: "Model") -> dict[str, str]:
    """By key, why the model would reject the events of a placement or a campaign."""
    found = dict[str, str]()
    for key, layer in placements.layers(time.time()):
        problems = {
            place: problem.replace("`$.where", f"`{place}")
            for place, where in _filters(key, layer)
            if (problem := _refusal(_event(model, where=where), model))
        }
        whole = _event(model, list_kind=layer.list_kind, rules=layer.rules)
        if not problems and (problem := _refusal(whole, model)):
            problems[key] = problem.replace("`$.", f"`{key}.")
        for place, problem in problems.items():
            found[place] = problem if problem.startswith("`") else f"`{place}`: {problem}"
    return found


def absences(placements: Placements, model: "Model") -> Iterator[str]:
    """The values that no product has, and the ids that the catalogue lacks. Lists go on without."""
    catalogue = model.catalogue
    for key, layer in placements.layers(time.time()):
        for place, where in _filters(key, layer):
            if not _refusal(event := _event(model, where=where), model):
                resolved = anchored(event, catalogue, model.recommender.filter).where
                yield from _absent_values(place, resolved, model)
        pins = enumerate(layer.rules.pin if layer.rules else ())
        ids = {f"{key}.rules.pin[{at}].product": pin.product for at, pin in pins}
        ids |= {f"{key}.exclude[{at}]": name for at, name in enumerate(layer.exclude or ())}
        for place, product in ids.items():
            if catalogue.lookup[product] < 0:
                yield f'`{place}` is "{product!s:.100}", which is no product of the catalogue'


def _absent_values(place: str, where: Mapping[str, Any], model: "Model") -> Iterator[str]:
    products, every = model.recommender.filter, range(len(model.catalogue))
    for column, given in where.items():
        for condition, _ in read_conditions(column, given) if given is not None else ():
            for value in condition if isinstance(condition, list) else ():
                if not products.of_catalogue({column: value}, Counter()).any():
                    shown = f"{value!s:.100}"
                    advice = suggest(shown, products.values_of(column, every)[:_MOST_SUGGESTED])
                    yield f'`{place}.{column}` has "{shown}", which no product has; {advice}'


def _filters(key: str, layer: Layer) -> Iterator[tuple[str, dict[str, Any]]]:
    if layer.where:
        yield f"{key}.where", layer.where
    for at, boost in enumerate(layer.rules.boost if layer.rules else ()):
        yield f"{key}.rules.boost[{at}].where", boost.where


def _event(model: "Model", **fields: Any) -> ProfileEvent[Any]:
    """Any product will do for its anchor."""
    return ProfileEvent({}, anchors=[*model.catalogue.ids[:1]] or [""], **fields)


def _refusal(event: ProfileEvent[Any], model: "Model") -> str:
    try:
        model.recommender.check(event)
    except InvalidQuery as error:
        return str(error)
    return ""
