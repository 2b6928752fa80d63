import re
from pathlib import Path

from needrate.models import Model

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_example_worked_by_hand_is_what_the_scorer_gives():
    model = Model.from_json(blocks("docs/method.md", "json")[0].encode(), "method.md")
    (got,) = model.predict([{"Use": "games", "Age": 25, "Travel": "often"}])[0]["predictions"]
    page = (ROOT / "docs/method.md").read_text()
    assert "| probability | {Poor} | {Good} |".format(**got["probabilities"]) in page
    assert " and ".join("{weight} for expert {expert}".format(**r) for r in got["reasons"]) in page
