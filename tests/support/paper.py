"""The worked example of Jiang, Shang and Liu (2010): its 11 experts, and its customer."""

from needrate.models import Model
from needrate.models.attributes import Category
from needrate.models.document import Document, Ratings
from needrate.models.experts.expert import Expert

ATTRIBUTES = (
    Category(name="Age", values=("Y", "M", "O"), shares=(0.3, 0.4, 0.3)),
    *(
        Category(name=name, values=("A", "G"), shares=(0.5, 0.5))
        for name in ("Expertise", "CPU", "Battery", "Audio", "Video")
    ),
)

# id: precondition, beliefs in Poor, Average and Good, and the weight of those that survive.
EXPERTS = {
    1: ("Expertise=A", (0.16, 0.28, 0.56), None),
    2: ("Age=Y Expertise=A", (0.31, 0.50, 0), 37),
    3: ("Age=O CPU=G", (0, 0, 0.93), 82),
    4: ("Age=M CPU=A", (0.31, 0.56, 0), 82),
    5: ("Age=O Expertise=A CPU=G", (0, 0, 0.93), None),
    6: ("Age=M Expertise=G CPU=A", (0.31, 0.56, 0), None),
    7: ("Expertise=G CPU=A Battery=G", (0.28, 0.48, 0.24), 61),
    8: ("Expertise=G CPU=A Battery=G Video=A", (0.28, 0.48, 0.24), None),
    9: ("Age=M CPU=A Battery=G", (0.31, 0.54, 0), 91),
    10: ("CPU=A Audio=A Video=G", (0, 0.37, 0.44), 20),
    11: ("Age=Y Battery=G", (0, 0, 1), 53),
}

CUSTOMER = {"Age": "M", "Expertise": "G", "CPU": "A", "Battery": "G", "Audio": "A", "Video": "G"}


def expert(number):
    when, beliefs, weight = EXPERTS[number]
    pairs = (condition.split("=") for condition in when.split())
    conditions = {name: (value,) for name, value in pairs}
    return Expert(id=number, when=conditions, beliefs=beliefs, weight=weight or 1, rows=10)


def document(numbers=(2, 3, 4, 7, 9, 10, 11), satisfied=("Good",), **changes):
    ratings = Ratings(
        column="Rating",
        labels=("Poor", "Average", "Good"),
        base_rates=(1 / 3, 1 / 3, 1 / 3),
        satisfied=satisfied,
    )
    experts = tuple(map(expert, numbers))
    return Document(
        method="paper", ratings=ratings, attributes=ATTRIBUTES, experts=experts, **changes
    )


def model(variant=0, **changes):
    """Each variant has its own digest."""
    return Model(document(recommend_at=0.5 + variant / 10_000, **changes))
