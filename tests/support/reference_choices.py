"""The specification of choices: one customer and one product at a time, from the model file.

A product's logit is its popularity, plus what the necessary experts, its own past and each
channel add. Interest is the softmax of the logits.
"""

import math
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import pairwise

from support import reference, reference_history

LOOKS = {"view", "cart"}
PURCHASES = {"purchase", "good rating", "poor rating"}
REGRETS = {"return", "dislike", "poor rating"}
RECENCIES = "ever", "many steps", "few steps", "last step", "recently", "this season"


@dataclass
class Action:
    product: str
    kind: str
    time: float | None = None
    order: str | None = None
    rating: str | None = None
    from_history: bool = False
    role: str = ""
    step: int = 0
    age: float = 0
    recencies: dict[str, float] = field(default_factory=dict)


@dataclass
class Logit:
    popularity: float
    experts: float
    past: dict[str, float]
    """The effect of each past product."""

    def total(self):
        return self.popularity + self.experts + sum(self.past.values())


def weighted(weights, values):
    return sum(weight * values.get(name, 0) for name, weight in weights.items())


def actions_in(document, event):
    """The history and then the activity, whose entries with a time go by that."""
    actions = [
        Action(product, "purchase", rating=rating, from_history=True)
        for product, rating in event.get("history", {}).items()
    ]
    for entry in event.get("activity", ()):
        entry = entry if isinstance(entry, dict) else {"product": entry}
        kind = "purchase" if entry.get("order") or entry.get("rating") else "view"
        actions.append(Action(**{"kind": kind} | entry))
    actions = [action for action in actions if action.product in document.products.ids]
    by_time = sorted((a for a in actions if a.time is not None), key=lambda action: action.time)
    return [action if action.time is None else by_time.pop(0) for action in actions]


def settled(document, actions):
    """Each product's latest rating is on all its actions, and a return replaces its purchase."""
    standing = []
    for product in {action.product for action in actions}:
        places = [at for at, action in enumerate(actions) if action.product == product]
        rated = [at for at in places if actions[at].rating in document.ratings.labels]
        kinds = {at: actions[at].kind for at in places}
        purchases = [at for at in places if kinds[at] == "purchase"]
        in_activity = [at for at in purchases if not actions[at].from_history]
        not_reviews = [at for at in in_activity if at not in rated or actions[at].order]
        kept = not_reviews or in_activity or purchases
        returns, cancelled = [at for at in places if kinds[at] == "return"], []
        for at in returns:
            cancelled += [earlier for earlier in kept if earlier < at and earlier not in cancelled][
                -1:
            ]
        kept = kept + [at for at in places if at not in purchases + returns]
        kept += [] if cancelled else returns
        rating = actions[rated[-1]].rating if rated else None
        for at in kept:
            kind = "return" if at in cancelled else kinds[at]
            standing.append((at, replace(actions[at], kind=kind, rating=rating)))
    return [action for _, action in sorted(standing)]


def is_one_step(first, second):
    if first.order or second.order:
        return first.order == second.order
    return first.time is not None and first.time == second.time


def weigh(document, actions, now):
    """Gives each action its role, step, age and recencies."""
    gaps, satisfied = document.choices.gaps, document.ratings.satisfied
    for first, second in pairwise(actions):
        second.step = first.step + (not is_one_step(first, second))
    if times := [action.time for action in actions if action.time is not None]:
        now = max(times) if now is None else min(max(now, *times), max(times) + 20 * max(gaps))
    for action in actions:
        action.role = action.kind
        if action.kind == "purchase" and action.rating and satisfied:
            action.role = "good rating" if action.rating in satisfied else "poor rating"
        # Looks count their steps among looks, and purchases among purchases.
        kinds = LOOKS if action.kind in LOOKS else {"purchase"} & {action.kind}
        steps = [other.step for other in actions if other.kind in kinds]
        back = len({step for step in steps if step > action.step})
        share = max(steps.count(action.step), 1) ** -0.5
        gap = gaps[0] if action.kind in LOOKS else gaps[1]
        action.age = back * gap if action.time is None else now - action.time
        action.recencies = {
            "ever": 1,
            "many steps": share * 0.85**back,
            "few steps": share * 0.5**back,
            "last step": share * (back == 0),
            "recently": 1 / (1 + action.age / gap),
            "this season": 1 / (1 + action.age / (10 * gap)),
        }


def terms_of(vocabulary, cells):
    """Their positions in the vocabulary. The cells must be in plain Latin letters."""
    terms = set()
    for column, reading in vocabulary.readings.items():
        cell = str(cells.get(column, "")).lower()
        if reading.kind == "words":
            terms |= set(re.findall(r"[a-z0-9]{2,}", cell))
        elif reading.kind == "tags":
            terms |= {f"{column} has {tag}" for tag in cell.split(reading.separator)}
        elif reading.kind == "value":
            terms.add(f"{column} = {cell}")
        elif cell:
            lows = [f"{cut:g} < " for cut in reading.cuts if cut < float(cell)]
            highs = [f" ≤ {cut:g}" for cut in reading.cuts if cut >= float(cell)]
            terms.add("".join([*lows[-1:], column, *highs[:1]]))
    return {at for at, term in enumerate(vocabulary.terms) if term in terms}


class Product:
    def __init__(self, document, name, cells=None):
        """`cells` describe a new product, or win over the catalogue's. The title's name is ""."""
        choices, table = document.choices, document.products
        self.name, self.sales, self.neighbours, known = name, Counter(), {}, {}
        if name in table.ids:
            at, near = table.ids.index(name), choices.neighbours
            known = {
                column: every[at] for column, every in {**table.columns, "": table.titles}.items()
            }
            self.sales.update({what: float(counts[at]) for what, counts in choices.sales.items()})
            for row in range(sum(near.counts[:at]), sum(near.counts[: at + 1])):
                self.neighbours[table.ids[near.products[row]]] = (
                    near.strengths[row].astype("f2").tolist()
                )
        self.vector, customers, trend = {}, 0, 0
        if words := choices.vocabulary:
            terms = terms_of(words, known | (cells or {}))
            rarities = {term: float(words.rarities[term]) for term in terms if words.rarities[term]}
            length = math.hypot(*rarities.values())
            self.vector = {term: rarity / length for term, rarity in rarities.items()}
            customers, trend = (
                intercept + sum(float(words.effects[t][side]) / len(terms) ** 0.5 for t in terms)
                for side, intercept in enumerate(words.intercepts)
            )
        self.traits = traits(
            self.sales, {"customers": customers, "trend": math.log(max(trend, 0.3))}
        )

    def cosine(self, other):
        return weighted(self.vector, other.vector)


def traits(sales, expected):
    customers = sales["customers"]
    new = math.exp(-3 * customers)
    return {
        "customers": math.log(1 + customers),
        "customers squared": math.log(1 + customers) ** 2 / 5,
        "buyers": math.log(1 + sales["buyers"]),
        "new": new,
        **{name: math.log(1 + 3 * sales[name]) for name in ("short trend", "trend", "long trend")},
        "youth": sales["youth"],
        "repeat rate": math.log(1 + 20 * sales["repeat rate"]),
        "good share": 2 * sales["good share"],
        **{f"expected {name} if new": value * new for name, value in expected.items()},
        **{
            f"expected {name} if rare": value * (1 - new) / (1 + customers)
            for name, value in expected.items()
        },
    }


class Customer:
    def __init__(self, document, event, now=None, listings=None):
        """`listings` has the cells of the products that the store adds or changes."""
        self.document, self.choices, self.event = document, document.choices, event
        listings = listings or {}
        names = dict.fromkeys([*document.products.ids, *listings])
        self.products = {name: Product(document, name, listings.get(name)) for name in names}
        self.actions = settled(document, actions_in(document, event))
        weigh(document, self.actions, now)
        self.past = {action.product: self.products[action.product] for action in self.actions}
        doublings = min(len(self.past), self.choices.longest).bit_length()
        self.contexts = {"always": 1, "length": 0.35 * doublings, "no past": not self.past}
        times = [now, *(action.time for action in self.actions)]
        latest = max((time for time in times if time is not None), default=math.inf)
        self.contexts["earlier"] = latest < (self.choices.end or -math.inf)
        self.weights = {
            name: [self.weight(name, channel) for channel in self.choices.channels]
            for name in self.past
        }
        self.logits = {name: self.logit(product) for name, product in self.products.items()}

    def did(self, name, roles):
        return [a for a in self.actions if a.product == name and a.role in roles]

    def weight(self, name, channel):
        """Of a past product. Beyond 1, what one role sums to grows only as its logarithm."""
        weight = 0
        for role, by_role in (channel.roles or self.choices.roles).items():
            for recency, by_recency in channel.recencies.items():
                total = sum(action.recencies[recency] for action in self.did(name, {role}))
                weight += by_role * by_recency * (total if total < 1 else 1 + math.log(total))
        return weight

    def necessary(self):
        facts = reference_history.facts_in(self.document, self.event["profile"])
        return reference.necessary(self.choices, facts)

    def lift(self, expert, name):
        listed = [self.document.products.ids[at] for at in expert.products]
        return float(expert.lifts[listed.index(name)]) if name in listed else 0

    def logit(self, product):
        choices, name = self.choices, product.name
        by_context = {key: weighted(ws, product.traits) for key, ws in choices.popularity.items()}
        lifts = sum(self.lift(expert, name) for expert in self.necessary())
        past = dict.fromkeys(self.past, 0)
        if name in past:
            past[name] = weighted(choices.own, self.own_features(product))
        for at, channel in enumerate(choices.channels):
            seen = {"seen": name in past}
            gain = math.exp(weighted(channel.gains, self.contexts | product.traits | seen))
            parts = {}
            for earlier in self.past.values():
                strength = earlier.neighbours[name][at] if name in earlier.neighbours else 0
                if earlier is product:
                    strength += channel.itself
                else:
                    strength += channel.words * earlier.cosine(product)
                parts[earlier.name] = self.weights[earlier.name][at] * strength
            total = sum(parts.values())
            for earlier, part in parts.items():
                slope = math.asinh(gain * total) / total if total else gain
                past[earlier] += channel.weight * slope * part
        experts = weighted(choices.expert_weights, self.contexts) * lifts
        return Logit(weighted(by_context, self.contexts), experts, past)

    def own_features(self, product):
        features = {"returned": math.log(1 + 3 * len(self.did(product.name, {"return"})))}
        for verb, roles in ("looked", LOOKS), ("bought", PURCHASES):
            if actions := self.did(product.name, roles):
                features[f"{verb}: once"] = 1
                for recency in RECENCIES:
                    total = sum(action.recencies[recency] for action in actions)
                    features[f"{verb}: {recency}"] = math.log(1 + 3 * total)
                features[f"{verb}: steps"] = math.log(self.actions[-1].step + 1) / 4
                features[f"{verb}: length"] = self.contexts["length"] / 2
                for trait in "customers", "trend", "repeat rate":
                    features[f"{verb}: {trait}"] = product.traits[trait] / 2
        ages = [action.age for action in self.did(product.name, PURCHASES)]
        if ages and (interval := product.sales["interval"]):
            features["due"] = math.exp(-(math.log((min(ages) + 1) / (interval + 1)) ** 2))
        return features

    def is_open(self, name):
        """Whether a ranking of the catalogue may hold it."""
        repeats = self.event.get("repeats")
        if repeats is True:
            return not self.did(name, {"dislike"})
        if repeats is None and self.did(name, PURCHASES):
            is_bought_again = self.products[name].sales["repeat rate"] >= 0.05
            is_kept = len(self.did(name, PURCHASES)) >= 4 * len(self.did(name, {"return"}))
            return is_bought_again and is_kept and not self.did(name, {"dislike", "poor rating"})
        return not self.did(name, PURCHASES | REGRETS)

    def interest(self, name, cells=None):
        """One that is not open, or not listed, has what it would if it alone were."""
        logit = self.logits.get(name) or self.logit(Product(self.document, name, cells))
        rivals = [other for other in self.logits if other != name and self.is_open(other)]
        return 1 / (1 + sum(math.exp(self.logits[r].total() - logit.total()) for r in rivals))

    def satisfaction(self, name, offer=None):
        """None for a model that can't tell. Any other needs its `history` part."""
        scale = self.document.ratings
        if not scale.satisfied:
            return None
        ratings = {action.product: action.rating for action in self.actions if action.rating}
        if scale.labels == ("returned", "kept"):
            ratings = {name: "kept" for name in self.past if self.did(name, PURCHASES)} | ratings
            ratings |= {n: "returned" for n in self.past if self.did(n, {"return", "dislike"})}
        profile = self.event["profile"]
        answer = reference_history.personal(self.document, profile, name, ratings, offer)
        shares = zip(scale.labels, answer.probabilities, strict=True)
        return sum(share for label, share in shares if label in scale.satisfied)

    def score(self, interest, satisfaction):
        if satisfaction is None:
            return math.log(interest)
        power = self.choices.satisfaction_power
        return math.log(interest) + power * math.log(max(satisfaction, 1e-4))
