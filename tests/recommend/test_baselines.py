import json
from collections import Counter

import pytest

from needrate.recommend.query import Options
from needrate.scoring.batch import Deployed, Message
from needrate.scoring.pipeline import Pipeline
from support import grocer


def listed(baseline, **event):
    message = Message(json.dumps({"profile": {}, "top": 48} | event).encode(), "test", 0)
    deployed = Deployed("shop", 1, grocer.model(returns=True), baseline=baseline)
    pipeline = Pipeline(Options(explore=0.5))
    list(pipeline.run([message], deployed))
    predictions = json.loads(message.output)["predictions"]
    for each in predictions:
        assert [why["cause"] for why in each["why"] if why["cause"] != "pin"] == [
            "popularity",
            "baseline",
        ]
        assert sum(why["effect"] for why in each["why"]) == pytest.approx(each["score"], abs=1e-3)
    return [each["product"] for each in predictions]


def test_the_bestsellers_go_by_buyers_alone():
    model = grocer.model(returns=True)
    buyers = Counter(
        dict(zip(model.catalogue.ids, model.document.choices.sales["buyers"], strict=True))
    )
    counts = [buyers[product] for product in listed("bestsellers")]
    assert len(counts) == 48 and counts == sorted(counts, reverse=True)


@pytest.mark.parametrize("baseline", ["bestsellers", "trending"])
def test_a_baseline_is_the_same_for_everyone_but_for_its_filters(baseline):
    first, second, *rest = everyones = listed(baseline)
    assert listed(baseline, activity=["tea1", "tea2"], rank_by="satisfaction") == everyones
    assert listed(baseline, list="again") == everyones
    assert listed(baseline, list="together", anchors=[first], exclude=[second]) == rest
    owned = [{"product": second, "kind": "purchase"}]
    assert listed(baseline, activity=owned, repeats=False) == [first, *rest]
    assert listed(baseline, rules={"pin": [{"product": rest[5], "at": 1}]})[:2] == [rest[5], first]
