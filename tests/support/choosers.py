"""Synthetic models with choices, and events for them, all drawn from a seed."""

from random import Random

import numpy as np

from needrate.models.choices.choices import Channel, ChoiceExpert, Choices, Mix, Neighbours
from needrate.models.choices.past import RECENCIES, ROLES
from needrate.models.choices.terms import Reading, Vocabulary
from needrate.models.choices.traits import CONTEXTS, GAINS, OWN, SALES, TRAITS
from needrate.models.document import RETURN_LABELS, Document, Ratings
from needrate.models.experts.expert import Range
from support import catalogues

END = 1_750_000_000
DAY = 86_400
WORDS = "red", "blue", "mug", "lamp", "small", "steel"
SCALES = "stars", "none", "returns", "no satisfied"

_READINGS = {
    "": Reading(kind="words"),
    "brand": Reading(kind="value"),
    "genres": Reading(kind="tags"),
    "price": Reading(kind="number", cuts=(10, 20)),
    "stocked": Reading(kind="value"),
}
_TERMS = (
    *(*WORDS, "brand = acme", "brand = bolt", "genres has crime", "genres has food"),
    *("price ≤ 10", "10 < price ≤ 20", "20 < price", "stocked = true"),
)
_WHENS = (
    {"use": ("work", "play")},
    {"use": ("work",), "age": Range(up_to=30)},
    {"age": Range(up_to=50)},
)


def title(draw):
    return " ".join(draw.sample(WORDS, draw.randrange(4))) + draw.choice(["", ' 100% "%s" {}'])


def document(seed, products=8, scale="stars", words=True, experts=True):
    draw, base = Random(seed), catalogues.document(seed, products, with_history=scale != "none")
    table = _fields(base.products) | {"titles": tuple(title(draw) for _ in range(products))}
    fields = _fields(base) | {"experts": base.experts[:2]}
    if scale == "none":
        fields |= {"ratings": Ratings(), "experts": (), "catch_all": None}
        table["rating_counts"] = np.zeros((products, 0), int)
    elif scale == "returns":
        ratings = Ratings(labels=RETURN_LABELS, base_rates=(0.3, 0.7), satisfied=("kept",))
        history = base.history.model_copy(update={"values": (0.0, 1.0)})
        fields |= {"ratings": ratings, "experts": (), "catch_all": (0, 0.8), "history": history}
        table["rating_counts"] = table["rating_counts"][:, :2]
    elif scale == "no satisfied":
        fields |= {"ratings": base.ratings.model_copy(update={"satisfied": ()}), "history": None}
    fields["products"] = type(base.products)(**table)
    return Document(**fields | {"choices": _choices(draw, products, words, experts)})


def without_choices(document):
    return Document(**_fields(document) | {"choices": None})


def _fields(part):
    return {name: getattr(part, name) for name in type(part).model_fields}


def _choices(draw, products, words, experts):
    def weights(names, low=-0.3, high=0.3):
        return {name: draw.uniform(low, high) for name in names if draw.random() < 0.9}

    def numbers(*shape, low=-0.5, high=1):
        values = [draw.uniform(low, high) for _ in range(np.prod(shape))]
        return np.array(values, np.float16).reshape(shape)

    def some_products():
        return draw.sample(range(products), draw.randint(0, min(products, 6)))

    channels = [
        Channel(
            weight=draw.uniform(0.2, 2),
            recencies=weights(RECENCIES, 0, 1),
            gains=weights(GAINS),
            words=draw.random(),
            itself=draw.uniform(-1, 1),
            roles=draw.choice([None, None, None, {"view": 1, "cart": 1.5}]),
        )
        for _ in range(draw.randint(1, 3))
    ]
    near = [some_products() for _ in range(products)]
    neighbours = Neighbours(
        counts=list(map(len, near)),
        products=[product for listed in near for product in listed],
        strengths=numbers(sum(map(len, near)), len(channels)),
    )
    customers = np.array([draw.choice([0, 1, 2, draw.randrange(60)]) for _ in range(products)])
    sales = {name: numbers(products, low=0, high=1) * (customers > 0) for name in SALES}
    for name in "buyers", "this week":
        sales[name] = np.array([draw.choice([0, count // 2, count]) for count in customers])
    sales["repeat rate"] = sales["repeat rate"] / 10
    sales["interval"] = (sales["interval"].astype(float) * 9).round() * DAY
    vocabulary = Vocabulary(
        readings=_READINGS,
        terms=_TERMS,
        rarities=numbers(len(_TERMS), low=-1, high=4).clip(0),
        effects=numbers(len(_TERMS), 2),
        intercepts=(0.8, 0.4),
    )
    groups = [
        ChoiceExpert(when=when, customers=20, products=listed, lifts=numbers(len(listed), high=2))
        for when in _WHENS
        for listed in [some_products()]
    ]
    is_often = (neighbours.products % 2).astype(np.int32)
    shared = {"channels": channels[::-1], "neighbours": neighbours}
    together = Mix(popularity={"always": {"customers": 0.7}}, is_often=is_often, **shared)
    similar = Mix(popularity={}, is_often=is_often[:0], **shared)
    return Choices(
        satisfaction_power=draw.choice([2, 30]),  # At 30, lists reach far down in interest.
        end=draw.choice([END, END, None]),
        gaps=(600, 2 * DAY),
        longest=draw.choice([3, 50]),
        roles={role: draw.uniform(-0.4, 1.2) for role in ROLES},
        popularity={context: weights(TRAITS) for context in CONTEXTS},
        own=weights(OWN),
        channels=channels,
        expert_weights=weights(CONTEXTS, -0.5, 1),
        experts=groups if experts else (),
        sales=sales | {"customers": customers},
        neighbours=neighbours,
        vocabulary=vocabulary if words else None,
        lists={"together": together, "similar": similar} if experts else {},
    )


def event(draw, document):
    """It comes back to a few products often, so that reviews and returns have work to do."""
    ids, labels = document.products.ids, document.ratings.labels
    few = [*draw.sample(ids, min(len(ids), draw.choice([2, 6]))), "gone"]
    activity, time, shared = [], END - 30 * DAY, {}
    for _ in range(draw.choice([0, 1, 4, 9, 18])):
        if draw.random() < 0.6:
            time += draw.choice([0, 300, DAY, 9 * DAY, -DAY])
            shared = {"time": time} if draw.random() < 0.7 else {}
            shared |= {"order": draw.choice("ab")} if draw.random() < 0.3 else {}
        entry = {"product": draw.choice(few)} | shared
        if draw.random() < 0.7:
            kinds = ["view", "cart", "purchase", "return", "dislike"]
            (entry["kind"],) = draw.choices(kinds, [3, 2, 8, 3, 1])
        if draw.random() < 0.25:
            entry["rating"] = draw.choice([*labels, "superb"])
        activity.append(entry if len(entry) > 1 else entry["product"])
    fields = {"profile": draw.choice(catalogues.PROFILES)}
    if activity or draw.random() < 0.5:
        fields["activity"] = activity
    if draw.random() < 0.4:
        fields["history"] = {name: draw.choice([*labels, None]) for name in draw.sample(few, 2)}
    if draw.random() < 0.4:
        fields["repeats"] = draw.random() < 0.5
    return fields


def case(seed, products=(8, 8, 1), scales=SCALES):
    """A document, an event for it, and a source of more chance."""
    draw = Random(seed)
    words, experts = draw.random() < 0.8, draw.random() < 0.7
    made = document(seed, draw.choice(products), draw.choice(scales), words, experts)
    return made, event(draw, made), draw
