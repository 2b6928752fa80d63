"""Harm that a candidate does, beside the measure that judges it. Each check gives it in words."""

from .counts import ARMS, Counts
from .measures import FEWEST_IN_AN_ARM, OF_RATINGS, Measure, compare
from .statistics import Interval, between

_WORRYING_CHANGE = 0.1


def objection(counts: Counts, measure: Measure) -> str:
    """Why a candidate that is better by this measure is still not promoted by itself."""
    if measure in OF_RATINGS:
        return lost_earnings(counts)
    return lost_earnings(counts) or _fall_in_satisfaction(counts) or _rise_in_returns(counts)


def lost_earnings(counts: Counts) -> str:
    """Orders stand in for money, unless the money that is known says otherwise."""
    value, conversion = compare(counts, "value"), compare(counts, "conversion")
    if value and value.interval.high < 0:
        return f"it earns less: a customer's value differs by {shown(value.interval)}"
    if (
        conversion
        and conversion.interval.high < 0
        and not (value and value.candidate > value.control)
    ):
        return f"fewer customers order: conversion differs by {shown(conversion.interval)}"
    return ""


def _fall_in_satisfaction(counts: Counts) -> str:
    """Selling more brings more ratings, which can hide that a smaller share of them is glad."""
    if min(counts[f"{arm}:raters"] for arm in ARMS) < FEWEST_IN_AN_ARM:
        return ""
    overall, of_raters = (
        between(*map(sample, ARMS))
        for sample in (counts.satisfaction, counts.satisfaction_of_raters)
    )
    if of_raters.high < 0 or of_raters.difference < -_WORRYING_CHANGE:
        return f"those who rate are less glad: their net satisfaction differs by {shown(of_raters)}"
    return f"net satisfaction is lower by {shown(overall)}" if overall.high < 0 else ""


def _rise_in_returns(counts: Counts) -> str:
    if min(counts[f"{arm}:converted"] for arm in ARMS) < FEWEST_IN_AN_ARM:
        return ""
    returns = between(*map(counts.returns, ARMS))
    if returns.low > 0 or returns.difference > _WORRYING_CHANGE:
        return f"more of those who order return something: that share differs by {shown(returns)}"
    return ""


def shown(interval: Interval) -> str:
    return f"{interval.difference:+.4f} ({interval.low:+.4f} to {interval.high:+.4f})"
