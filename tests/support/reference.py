"""The specification of scoring: one profile at a time, slowly, straight from the model file."""

import math

from hypothesis import strategies as st

from needrate.models.attributes import Category, Number
from needrate.models.document import Document, Ratings
from needrate.models.experts.expert import Expert, condition_allowing


def holds(condition, value):
    if isinstance(condition, bool):
        return value is condition
    if isinstance(condition, tuple):
        return value in condition
    low, high = bounds(condition)
    return value is not None and low < value <= high


def bounds(condition):
    return (
        -math.inf if condition.above is None else condition.above,
        math.inf if condition.up_to is None else condition.up_to,
    )


def within(narrow, wide):
    if isinstance(narrow, bool):
        return narrow == wide
    if isinstance(narrow, tuple):
        return set(narrow) <= set(wide)
    return bounds(wide)[0] <= bounds(narrow)[0] and bounds(narrow)[1] <= bounds(wide)[1]


def implies(first, second):
    return all(
        name in first.when and within(first.when[name], wide) for name, wide in second.when.items()
    )


def displaces(first, second):
    return implies(first, second) and not implies(second, first)


def necessary(document, profile):
    matching = [
        expert
        for expert in document.experts
        if all(holds(condition, profile.get(name)) for name, condition in expert.when.items())
    ]
    return [expert for expert in matching if not any(displaces(o, expert) for o in matching)]


def paper(document, profile):
    """The probabilities, the ignorance, and each necessary expert's share of the evidence."""
    experts, base_rates = necessary(document, profile), document.ratings.base_rates
    if not experts:
        return list(base_rates), 1, {}
    weights = [expert.weight / sum(e.weight for e in experts) for expert in experts]
    rests = [1 - w * sum(expert.beliefs) for w, expert in zip(weights, experts, strict=True)]
    masses = [
        math.prod(w * e.beliefs[k] + r for w, e, r in zip(weights, experts, rests, strict=True))
        - math.prod(rests)
        for k in range(len(base_rates))
    ]
    ignorance = math.prod(rests) - math.prod(1 - w for w in weights)
    total = sum(masses) + ignorance
    probabilities = [(m + ignorance * p) / total for m, p in zip(masses, base_rates, strict=True)]
    return (
        probabilities,
        ignorance / total,
        {e.id: w for e, w in zip(experts, weights, strict=True)},
    )


def fitted(document, profile):
    """The same, by the other method. An unknown condition holds at its training frequency."""
    if all(value is None for value in profile.values()):
        return list(document.ratings.base_rates), 1, {}
    return multiplied(document, profile)


def multiplied(document, profile):
    """What `fitted`'s experts say, even where nothing is known. A tag is True or False."""
    base_rates = document.ratings.base_rates

    def term(expert):
        logs = [math.log(q / p) for q, p in zip(expert.beliefs, base_rates, strict=True)]
        return [expert.weight * (log - sum(logs) / len(logs)) for log in logs]

    def variance(known):
        chances = [(chance_of_necessity(document, e, known), e) for e in document.experts]
        swings = sum(c * (1 - c) * math.hypot(*term(expert)) ** 2 for c, expert in chances)
        return swings * 2 / (len(base_rates) - 1)

    scores = list(document.catch_all)
    for expert in document.experts:
        chance = chance_of_necessity(document, expert, profile)
        scores = [score + chance * part for score, part in zip(scores, term(expert), strict=True)]
    odds = [math.exp(score / math.sqrt(1 + math.pi * variance(profile) / 8)) for score in scores]
    lengths = {e.id: max(math.hypot(*term(e)), 1e-12) for e in necessary(document, profile)}
    return (
        [odd / sum(odds) for odd in odds],
        min(variance(profile) / max(variance({}), 1e-12), 1),
        {number: length / sum(lengths.values()) for number, length in lengths.items()},
    )


def chance_of_matching(document, expert, profile):
    chance = 1
    for name, condition in expert.when.items():
        attribute = document.attributes_by_name[name]
        if profile.get(name) is not None:
            chance *= holds(condition, profile[name])
        elif isinstance(condition, bool):
            chance *= attribute.shares[condition]
        else:
            values = attribute.values if isinstance(condition, tuple) else (*attribute.cuts, 1e99)
            pairs = zip(values, attribute.shares, strict=True)
            chance *= sum(share for value, share in pairs if holds(condition, value))
    return chance


def chance_of_necessity(document, expert, profile):
    chance = matches = chance_of_matching(document, expert, profile)
    narrower = [other for other in document.experts if displaces(other, expert)]
    for other in narrower:
        if matches and not any(displaces(other, between) for between in narrower):
            chance *= 1 - chance_of_matching(document, other, profile) / matches
    return chance


ATTRIBUTES = (
    Category(name="colour", values=("red", "green", "blue"), shares=(0.5, 0.3, 0.2)),
    Number(name="age", cuts=(20, 40, 60), shares=(0.1, 0.4, 0.3, 0.2)),
    Category(name="member", values=("no", "yes"), shares=(0.7, 0.3)),
    Category(name="region", values=("n", "e", "s", "w"), shares=(0.25, 0.25, 0.25, 0.25)),
)

profiles = st.fixed_dictionaries(
    {
        "colour": st.sampled_from(["red", "green", "blue", None]),
        "age": st.sampled_from([5, 20, 20.5, 40, 59, 61, None]),
        "member": st.sampled_from(["no", "yes", None]),
        "region": st.sampled_from(["n", "e", "s", "w", None]),
    }
)


@st.composite
def conditions(draw, attribute):
    count = len(attribute.shares)
    levels = draw(st.sets(st.integers(0, count - 1), min_size=1, max_size=count - 1))
    if isinstance(attribute, Number) and {0, count - 1} <= levels:
        levels = {0}
    return attribute.name, condition_allowing(attribute, levels)


@st.composite
def documents(draw, method):
    experts = []
    for number in draw(st.lists(st.integers(1, 99), unique=True, max_size=25)):
        positions = draw(st.sets(st.integers(0, len(ATTRIBUTES) - 1), min_size=1, max_size=3))
        counts = draw(st.lists(st.integers(1, 20), min_size=3, max_size=3))
        withheld = draw(st.integers(0, 9)) if method == "paper" else 0
        experts.append(
            Expert(
                id=number,
                when=dict(draw(conditions(ATTRIBUTES[at])) for at in sorted(positions)),
                beliefs=tuple(count / (sum(counts) + withheld) for count in counts),
                weight=draw(st.sampled_from([0.1, 0.5, 1, 2.5])),
                rows=10,
            )
        )
    ratings = Ratings(
        column="stars", labels=("1", "2", "3"), base_rates=(0.21, 0.48, 0.31), satisfied=("3",)
    )
    return Document(
        method=method,
        ratings=ratings,
        attributes=ATTRIBUTES,
        catch_all=(-0.4, 0.9, 0.1) if method == "fitted" else None,
        experts=tuple(experts),
    )
