"""A synthetic model with a catalogue of any size."""

from needrate.models import Model
from needrate.models.attributes import Category, Number
from needrate.models.document import Document, ProductTable, Ratings
from needrate.models.experts.expert import Expert, Range


def model(products, experts=20):
    names = tuple(f"p{number}" for number in range(products))
    catalogue = ProductTable(
        column="item",
        ids=names,
        columns={"price": tuple(str(number % 100) for number in range(products))},
        rating_counts=((0, 0),) * products,
        base_rates=((0.5, 0.5),) * products,
        popularity=(1 / products,) * products,
        is_complete=False,
    )
    attributes = (
        Category(name="item", values=names, shares=(1 / products,) * products),
        Number(name="price", cuts=tuple(range(99)), shares=(0.01,) * 100),
        Category(name="use", values=("games", "office"), shares=(0.5, 0.5)),
    )

    def expert(number):
        when = {"price": Range(above=number % 90, up_to=number % 90 + 1 + number // 90)}
        when["use"] = (("games", "office")[number % 2],)
        good = 0.1 + 0.8 * number / experts
        return Expert(id=number, when=when, beliefs=(1 - good, good), weight=1, rows=10)

    return Model(
        Document(
            method="fitted",
            ratings=Ratings(
                column="stars", labels=("bad", "good"), base_rates=(0.5, 0.5), satisfied=("good",)
            ),
            attributes=attributes,
            products=catalogue,
            catch_all=(0, 0),
            experts=tuple(map(expert, range(experts))),
        )
    )


def slow_model(experts=20):
    """The paper's method scores every product in full, so its rankings are costly."""
    return Model(model(20_000, experts).document.model_copy(update={"method": "paper"}))
