"""Fills templates. Every value is escaped, so a table's text stays text."""

from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from needrate.common.numerals import money, percent
from needrate.models.document import Document
from needrate.models.model import Listed


@dataclass(frozen=True)
class Axis:
    title: str
    low: float = 0
    high: float = 1
    style: str = "{:.0%}"

    def place(self, value: float) -> float:
        """From 0 at the axis's low end to 1 at its high end."""
        return min(max((value - self.low) / (self.high - self.low), 0), 1)

    def ticks(self) -> list[tuple[float, str]]:
        values = (self.low + (self.high - self.low) * step / 4 for step in range(5))
        return [(self.place(value), self.style.format(value)) for value in values]


def _percent(share: float | None) -> str:
    return "–" if share is None else percent(share)


def _figure(value: float | None) -> str:
    return "–" if value is None else f"{value:.3f}"


def _columns(listed: Listed, document: Document) -> list[str]:
    return [document.attributes_by_name[name].column for name in listed.expert.when]


def _products(listed: Listed, document: Document) -> list[str]:
    """Those that an expert is limited to."""
    named = document.products and listed.expert.when.get(document.products.column)
    return list(named) if isinstance(named, tuple) else []


_templates = Environment(
    loader=PackageLoader("needrate.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "columns": _columns,
    "products": _products,
    "percent": _percent,
    "whole_percent": "{:.0%}".format,
    "money": money,
    "number": "{:,}".format,
    "figure": _figure,
    "day": lambda time: f"{time.day} {time:%B %Y}",
    "time": "{:%F %R}".format,
}


def render(template: str, **values: object) -> str:
    return _templates.get_template(template).render(Axis=Axis, **values)
