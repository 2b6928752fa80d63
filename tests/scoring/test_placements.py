import json
from datetime import datetime

import msgspec
import pytest

from needrate.common.errors import NeedrateError
from needrate.common.kinds import KINDS
from needrate.events.placements import Placements
from needrate.events.types import PredictionEvent
from needrate.models.placement_check import absences, misfits
from needrate.recommend.activity import Activity
from needrate.recommend.catalogue import Listing
from needrate.scoring.batch import Deployed, Message, RunningRollout
from needrate.scoring.pipeline import Pipeline
from needrate.scoring.remembered import Remembered
from needrate.scoring.rotation import Showing, WithShowings
from support import grocer, paper
from support.pipeline import run

RULES = """
[basket]
list = "together"
top = 3
where = { price = { min = 2 } }
exclude = ["tea5"]
rules.at_most = { aisle = 2 }

[[basket.campaign]]
from = 2031-11-28
until = 2031-11-30
top = 4
rules.pin = [{ product = "rice7" }]

[summer]
list = "bestsellers"
from = 2031-06-01T09:00:00+02:00
until = 2031-08-31

[home]
top = 3
rules.rotate = { after = 2, by = 1e-6 }
"""
BASKET = {"placement": "basket", "anchors": ["tea2"]}
SPELLED_OUT = {
    "list": "together",
    "anchors": ["tea2"],
    "top": 3,
    "where": {"price": {"min": 2}},
    "exclude": ["tea5"],
    "rules": {"at_most": {"aisle": 2}},
}
DAY = "2031-01-01T00:00Z"


@pytest.fixture(scope="module")
def model():
    return grocer.model().updated(
        {
            f"{aisle}{number}": Listing({"aisle": aisle, "price": number})
            for aisle in grocer.AISLES
            for number in range(12)
        }
    )


def ms(time):
    return int(datetime.fromisoformat(time).timestamp() * 1000)


def ask(model, event, time=DAY, recall=None, rollout=None):
    message = Message(json.dumps(event).encode(), "file", 1, timestamp=ms(time))
    deployed = Deployed("shop", 1, model, rollout, Placements.parse(RULES, "rules.toml", 7))
    list(Pipeline(recall=recall).run([message], deployed))
    if message.rejection:
        return message.rejection
    msgspec.json.decode(message.output, type=PredictionEvent)
    return json.loads(message.output)


def ids(answer):
    return [each["product"] for each in answer["predictions"]]


def test_a_placement_stands_for_its_fields_and_the_answer_names_it(model):
    plain = ask(model, SPELLED_OUT)
    assert len(ids(plain)) == 3
    assert ask(model, BASKET) == plain | {"placement": "basket", "rules_version": 7}
    tried = RunningRollout("r", "seed", 0.5, Deployed("shop", 2, model))
    answers = [ask(model, BASKET | {"customer_id": n}, rollout=tried) for n in range(12)]
    assert {(each["version"], each["rules_version"]) for each in answers} == {(1, 7), (2, 7)}


def test_an_event_narrows_its_placement_and_cannot_lift_a_filter_or_a_cap(model):
    more = {"where": {"price": {"max": "$anchor"}}, "rules": {"at_most": {"aisle": 9}}}
    event = BASKET | more | {"anchors": ["tea4"], "top": 50, "exclude": ["jam2"]}
    listed = ids(ask(model, event))
    assert len(listed) == 8
    assert {name[-1] for name in listed} <= set("234")
    assert "jam2" not in listed
    lifted = ids(ask(model, BASKET | {"where": {"price": None}, "top": 50}))
    assert lifted == ids(ask(model, BASKET | {"top": 50}))


def test_dates_go_by_the_events_own_time(model):
    for time in "2031-11-28T00:00Z", "2031-11-30T23:59Z":
        listed = ids(ask(model, BASKET, time))
        assert (listed[0], len(listed)) == ("rice7", 4)
    for time in "2031-11-27T23:59Z", "2031-12-01T00:00Z":
        assert ids(ask(model, BASKET, time)) == ids(ask(model, SPELLED_OUT, time))
    assert len(ids(ask(model, {"placement": "summer"}, "2031-06-01T07:00Z"))) == 10
    closed = ask(model, {"placement": "summer", "product": "tea1"}, "2031-06-01T06:59Z")
    assert (closed["predictions"], closed["ignored"]) == ([], {"placement_closed": 1})


def test_an_unknown_placement_suggests_the_nearest(model):
    rejection = ask(model, {"placement": "baskt"})
    assert rejection.kind == "InvalidEvent"
    assert rejection.message.endswith('did you mean "basket"?')


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[a", "rules.toml is not valid TOML"),
        ("top = 3", "`top` is in no placement"),
        ('["a b"]', "can't name a placement"),
        ("[a]\ntop = 0", "`a.top`: Expected `int` >= 1"),
        ("[a]\nlist = 'simlar'", "`a.list`.*choose from for_you, similar"),
        ("[a]\nwher = {}", '`a` has the unknown key "wher"; did you mean "where"'),
        ("[[a.campaign]]\nrules.pin = [{product = 1, att = 2}]", r'gn\[0\].rules.pin\[0\]`.*"at"'),
        ("[a]\nfrom = '2031-01-01'", "`a`: `from` takes a day"),
        ("[a]\nuntil = 2031-01-01T09:00:00", "`until` takes .* its offset"),
        ("[a]\nfrom = 2031-01-02\nuntil = 2031-01-01", "`until` is not after `from`"),
        ("[a]\nuntil = 2031-01-01\n[[a.campaign]]\nfrom = 2031-02-01", "lies outside"),
    ],
)
def test_a_faulty_file_is_refused_with_the_key(text, words):
    with pytest.raises(NeedrateError, match=words):
        Placements.parse(text, "rules.toml")


def test_the_check_names_each_key_that_does_not_fit(model):
    fitting = Placements.parse(RULES, "")
    assert (misfits(fitting, model), list(absences(fitting, model))) == ({}, [])
    assert "needs a model with choices" in misfits(fitting, paper.model())["summer"]
    faulty = Placements.parse(
        """
        a.where = { aisel = "tea" }
        b.rules.boost = [{ where = { colour = "$anchor" }, by = 2 }]
        c.rules.at_most = { brand = 1 }
        d.where = { aisle = { not = ["$anchor", "sope"] }, price = { max = "$anchor" } }
        d.campaign = [{ rules.pin = [{ product = "tea99" }] }, {until = 2020-01-01, exclude = [1]}]
        """,
        "",
    )
    found = list(misfits(faulty, model).values())
    places = ["`a.where.aisel`", "`b.rules.boost[0].where.colour`", "`c.rules.at_most.brand`"]
    assert [problem.split()[0] for problem in found] == places
    assert 'did you mean "aisle"?' in found[0]
    assert list(absences(faulty, model)) == [
        '`d.where.aisle` has "sope", which no product has; did you mean "soap"?',
        '`d.campaign[0].rules.pin[0].product` is "tea99", which is no product of the catalogue',
    ]


def test_python_and_the_command_take_a_file_of_placements(tmp_path):
    model, rules = grocer.model(), tmp_path / "rules.toml"
    rules.write_text("a = {list = 'bestsellers', top = 2}\nold = {until = 2020-01-01, top = 1}")
    wanted = model.predict([{}], list="bestsellers", top=2)
    assert model.predict([{}], placement="a", placements=rules) == wanted
    (closed,) = model.predict([{}], placement="old", placements=rules)
    assert (closed["predictions"], closed["ignored"]) == ([], {"placement_closed": 1})
    with pytest.raises(NeedrateError, match="its name and its file"):
        model.predict([{}], placement="a")
    model.save(tmp_path / "model.json")
    (tmp_path / "events.jsonl").write_text('{"placement": "a"}\n{"placement": "old"}\n')
    command = "predict model.json events.jsonl --rules rules.toml --at 2019-05-01"
    first, second = map(json.loads, run(*command.split(), cwd=tmp_path).stdout.splitlines())
    assert (ids(first), len(ids(second))) == (ids(wanted[0]), 1)


def test_rotation_counts_a_placements_earlier_showings_since_the_product_was_noticed(model):
    home, now, asked = {"placement": "home", "customer_id": "c"}, ms(DAY), []

    def listed(ages_ms, placement="home", viewed_ms=None, **more):
        showings = [Showing(now - age, 0, placement, ("tea1",)) for age in ages_ms]
        stored = Activity()
        if viewed_ms:
            stored = Activity(
                ["tea1"], [KINDS.index("view")], [(now - viewed_ms) / 1000], [""], [""]
            )

        def recall(customers):
            asked.extend(map(type, customers))
            return {"c": Remembered({}, stored, showings=showings)}

        answer = ask(model, home | {"products": ["tea1", "tea2", "tea3"]} | more, recall=recall)
        effects = [each["score"] for each in answer["predictions"] if each["product"] == "tea1"]
        return bool(effects and effects[0] < -12), answer.get("rotates")

    assert listed([20, 10]) == (True, True)
    assert not listed([10])[0]
    assert not listed([10, 0])[0]
    assert not listed([31 * 86_400_000, 10])[0]
    assert not listed([20, 10], "basket")[0]
    assert not listed([20, 10], viewed_ms=15)[0]
    assert listed([20, 10], viewed_ms=25)[0]
    assert not listed([20, 10], activity=["tea1"])[0]
    assert not listed([20, 10], passed_over={"tea1": 0})[0]
    assert listed([20, 10], offset=1) == (False, None)
    assert set(asked) == {WithShowings}
    ask(model, BASKET | {"customer_id": "c"}, recall=lambda ids: asked.extend(map(type, ids)) or {})
    assert asked[-1] is str
