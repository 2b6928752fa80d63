"""The specification of history: one customer and one product at a time, from the model file.

A customer's vector u has a normal prior. A past rating is an observation of x · u, where x is 1
and the product's factors. The posterior mean gives the expected rating, and the experts'
probabilities are then tilted to have that mean.
"""

import math
from dataclasses import dataclass

import numpy as np

from support import reference


@dataclass
class Answer:
    probabilities: list[float]
    expected: float
    ignorance: float
    abstains: bool
    effects: dict[str, float]
    """Of the reputation, the profile, the experts and the scale's limit."""
    ratings: dict[str, float]
    """The effect of each past rating, by its product."""


def facts_in(document, values):
    """By attribute's name, what is known of it."""
    facts = {}
    for attribute in document.attributes:
        value = values.get(attribute.column)
        if value is None or value == "":
            continue
        if attribute.kind == "tag":
            tags = value.split(attribute.separator) if isinstance(value, str) else value
            facts[attribute.name] = attribute.tag in tags
        elif attribute.kind == "number":
            facts[attribute.name] = float(value)
        elif value in attribute.values:
            facts[attribute.name] = value
    return facts


def catalogued(document, product):
    table = document.products
    if product not in table.ids:
        return {}
    at = table.ids.index(product)
    return facts_in(document, {name: cells[at] for name, cells in table.columns.items()})


def added_by(document, effects, facts, size):
    total = np.zeros(size)
    for name in effects.keys() & facts.keys():
        attribute, value = document.attributes_by_name[name], facts[name]
        if attribute.kind == "number":
            total += effects[name][sum(value > cut for cut in attribute.cuts)]
        else:
            total += effects[name][
                value if attribute.kind == "tag" else attribute.values.index(value)
            ]
    return total


def stored(document, product):
    """A product's vector, its variance, and what having chosen it says."""
    history, ids = document.history, document.products.ids
    size = len(history.customer_variances)
    if product not in ids:
        row = history.new_product
    else:
        row = history.products[ids.index(product)].tolist()
    return np.array(row[:size]), row[size], np.array(row[size + 1 :])


def posterior(document, mean, lift, past):
    """The covariance of a customer's vector, and how far each past rating moves its mean."""
    history = document.history
    prior_precision = np.diag([1 / variance for variance in history.customer_variances])
    precision, forces = prior_precision, {}
    for product, label in past.items():
        vector, variance, hint = stored(document, product)
        x, noise = np.array([1, *vector[1:]]), history.noise + variance
        for_anyone, _, _ = reference.multiplied(document, catalogued(document, product))
        foreseen = np.dot(for_anyone, history.values) + lift + vector[0] + x @ mean
        surprise = history.values[document.ratings.labels.index(label)] - foreseen
        precision = precision + np.outer(x, x) / noise
        forces[product] = x * surprise / noise + prior_precision @ hint / (len(past) + 20)
    moves = {product: np.linalg.solve(precision, force) for product, force in forces.items()}
    return np.linalg.inv(precision), moves


def on_the_scale(total, values, overall):
    """Within a margin of either end, it approaches that end exponentially."""
    low, high = min(values), max(values)
    below, above = (min((high - low) / 10, room / 2) for room in (overall - low, high - overall))
    if total < low + below:
        return low + below * math.exp((total - low) / below - 1)
    if total > high - above:
        return high - above * math.exp((high - total) / above - 1)
    return total


def with_mean(logs, values, wanted):
    """The probabilities that are proportional to exp(log + θ · value), and have this mean."""
    least, most = -500, 500
    for _ in range(60):
        tilt = (least + most) / 2
        scores = [log + tilt * value for log, value in zip(logs, values, strict=True)]
        odds = [math.exp(score - max(scores)) for score in scores]
        probabilities = [odd / sum(odds) for odd in odds]
        mean = sum(p * value for p, value in zip(probabilities, values, strict=True))
        least, most = (tilt, most) if mean < wanted else (least, tilt)
    return probabilities


def personal(document, profile, product, past, offer=None):
    """`past` has labels by listed product, and `offer` is what the event says of the product."""
    history, scale = document.history, document.ratings
    values, calibration = history.values, history.calibration
    size, gain = len(history.customer_variances), calibration.gain
    customer, listed = facts_in(document, profile), catalogued(document, product)
    today = listed | facts_in(document, offer or {})
    by_experts, experts_ignorance, _ = reference.multiplied(document, customer | today)

    *mean, lift = history.customer + added_by(
        document, history.customer_effects, customer, size + 1
    )
    covariance, moves = posterior(document, np.array(mean), lift, past)
    vector, variance, _ = stored(document, product)
    vector = vector + added_by(document, history.product_effects, today, size)
    vector -= added_by(document, history.product_effects, listed, size)
    x = np.array([1, *vector[1:]])

    ratings = {name: gain * x @ move for name, move in moves.items()}
    effects = {
        "reputation": gain * vector[0],
        "profile": gain * x @ mean,
        "experts": np.dot(by_experts, values),
    }
    total, overall = sum(effects.values()) + sum(ratings.values()), np.dot(scale.base_rates, values)
    expected = on_the_scale(total, values, overall)
    effects["limit"] = expected - total

    of_strangers = np.dot(x**2, history.customer_variances) + history.new_product[-1]
    doubt = min((x @ covariance @ x + variance) / of_strangers, 1)
    sharpness = calibration.sharpness + calibration.sharpness_if_known * (1 - doubt)
    spread = np.dot(scale.base_rates, [(value - overall) ** 2 for value in values])
    logs = []
    for label, value, rate, p in zip(
        scale.labels, values, scale.base_rates, by_experts, strict=True
    ):
        own_rate = (list(past.values()).count(label) + 10 * rate) / (len(past) + 10)
        habit = calibration.habit_weight * math.log(own_rate / rate)
        logs.append(math.log(p) + habit - sharpness * (value - overall) ** 2 / spread)

    is_described = product not in document.products.ids and bool(today)
    abstains = not (customer or past or is_described)
    share = history.experts_share
    ignorance = 1 if abstains else share * experts_ignorance + (1 - share) * doubt
    return Answer(
        with_mean(logs, values, expected), expected, ignorance, abstains, effects, ratings
    )
