"""A test's result for a reader who knows no statistics. Money comes first, whatever judges it."""

from dataclasses import dataclass
from typing import Literal

from needrate.common.numerals import money, percent
from needrate.rollout.measures import FEWEST_ACTIVE, Comparison, Measure
from needrate.rollout.statistics import Interval

from .standings import RolloutStatus, Standing

Tone = Literal["good", "bad", "open"]

_BASELINES = {"bestsellers": "the bestseller list", "trending": "the trending list"}
_SHARES: dict[Measure, str] = {"conversion": "order", "clicks": "click on a list"}


@dataclass(frozen=True)
class Finding:
    tone: Tone
    headline: str
    details: list[str]


def contenders(test: Standing) -> tuple[str, str]:
    """What the candidate and control are called."""
    if not isinstance(test, RolloutStatus):
        return "needrate", _BASELINES[test.baseline or "bestsellers"]
    ours, theirs = (f"version {test.versions[arm]}" for arm in ("candidate", "control"))
    if test.rules:
        rules = f"rules version {test.rules}"
        ours, theirs = (
            (rules, "the earlier rules") if ours == theirs else (f"{ours} with {rules}", theirs)
        )
    return ours, _BASELINES[test.baseline] if test.baseline else theirs


def finding(test: Standing, currency: str = "") -> Finding:
    """Of a split or a holdout."""
    ours, theirs = contenders(test)
    subject = ours if ours == "needrate" else ours[0].upper() + ours[1:]
    if test.is_uneven or (isinstance(test, RolloutStatus) and test.state == "paused"):
        return Finding(
            "open", f"The test of {ours} against {theirs} is broken, so it shows nothing.", []
        )
    value, orders = test.comparisons.get("value"), test.comparisons.get("conversion")
    details = [_earnings(value, theirs, currency)] if value else []
    if value and test.value_cap:
        cap = money(test.value_cap, currency)
        details.append(f"Nobody counts for more than {cap}, so that one big spender can't decide.")
    details += [
        _of_share(found, verb, theirs)
        for measure, verb in _SHARES.items()
        if (found := test.comparisons.get(measure))
    ]
    details += filter(None, [_of_ratings(test.comparisons.get("satisfaction")), _of_returns(test)])
    if value and value.interval.is_proven:
        change = _change(value, "more", "less", " a customer")
        return Finding(_tone(value), f"{subject} earns {change} than {theirs}.", details)
    if orders and orders.interval.is_proven and (not value or test.lost_earnings):
        change = _change(orders, "more", "fewer", " customers to order")
        details += ["Too few orders carry a value to say that in money."] * (not value)
        return Finding(_tone(orders), f"{subject} gets {change} than {theirs}.", details)
    if not (value or orders):
        ordered = sum(arm.converted or arm.buyers for arm in test.arms.values())
        need = f"So far {ordered:,} of the test's customers have ordered. It takes {FEWEST_ACTIVE}."
        details.insert(0, need)
    start = "The test did not show" if test.ended else "It is too early to tell"
    return Finding("open", f"{start} whether {ours} earns more than {theirs}.", details)


def _tone(found: Comparison) -> Tone:
    return "good" if found.interval.low > 0 else "bad"


def _change(found: Comparison, up: str, down: str, what: str = "") -> str:
    """Of a proven difference: "29% less a customer (24% to 34%)"."""
    word = up if found.interval.low > 0 else down
    if not (share := found.relative):
        return word + what
    least, most = map(percent, _sizes(share))
    return f"{percent(abs(share.difference))} {word}{what} ({least} to {most})"


def _sizes(interval: Interval) -> list[float]:
    return sorted([abs(interval.low), abs(interval.high)])


def _earnings(value: Comparison, theirs: str, currency: str) -> str:
    ours, control, gap, low, high = (
        money(amount, currency)
        for amount in (
            value.candidate,
            value.control,
            abs(value.interval.difference),
            *_sizes(value.interval),
        )
    )
    spent = f"The average customer spends {ours}, against {control} with {theirs}."
    if value.interval.is_proven:
        word = "more" if value.interval.low > 0 else "less"
        return f"{spent} That is {gap} {word} from each ({low} to {high})."
    less, more = (money(abs(end), currency) for end in (value.interval.low, value.interval.high))
    shares = (
        value.relative
        and f" ({percent(-value.relative.low)} less to {percent(value.relative.high)} more)"
    )
    truth = f"the truth lies between {less} less and {more} more{shares or ''}"
    return f"{spent} That may be chance: {truth}."


def _of_share(found: Comparison, verb: str, theirs: str) -> str:
    ours, control = percent(found.candidate), percent(found.control)
    shares = f"{ours} of customers {verb}, against {control} with {theirs}."
    if not found.interval.is_proven:
        return f"{shares} That is no clear difference."
    if not (share := found.relative):
        return shares
    times, least, most = (f"{1 + each:.2f}" for each in (share.difference, share.low, share.high))
    return f"{shares} That is {times} times as many ({least} to {most})."


def _of_ratings(found: Comparison | None) -> str:
    if not found:
        return ""
    if not found.interval.is_proven:
        return "Their ratings show no clear difference."
    return f"Their ratings are {'better' if found.interval.low > 0 else 'worse'}."


def _of_returns(test: Standing) -> str:
    control, ours = test.arms["control"], test.arms["candidate"]
    if not (control.converted and ours.converted and control.returners + ours.returners):
        return ""
    mine, theirs = (percent(arm.returners / arm.converted) for arm in (ours, control))
    return f"Of those who order, {mine} return something, against {theirs}. Fewer is better."
