"""Today's code carries on from the real code of the release."""

import json
import random
from dataclasses import replace
from itertools import product

import pytest
from growthbook.core import gbhash

from needrate.sandbox.servers import RedisServer
from release import shop
from release.checkout import TODAY
from support.additions import without_additions
from support.pipeline import Pipeline, ids, metrics, wait_for

# On one process, so that the release trains its models once.
pytestmark = pytest.mark.xdist_group("upgrade")

TENTS = list(shop.PRODUCTS)
SEED, SHARE = "upgrade", 0.4


def questions():
    """Full, partial and empty profiles, each with every way to choose products."""
    rng = random.Random(1)
    for missing, _ in product([0, 0.3, 0.7, 1], range(12)):
        profile, tent = shop.profile(rng, missing), rng.choice(TENTS)
        yield {"profile": profile, "product": tent}
        yield {"profile": profile | {"Tent": tent}}
        yield {"profile": profile | {"Trip": "never seen", "Age": "NA"}, "product": tent}
        yield {"profile": profile | {"Brand": "B", "Price": 199}, "product": "never seen"}
        yield {"profile": profile, "products": [*rng.sample(TENTS, 4), "never seen"]}
        yield {"profile": profile, "products": rng.sample(TENTS, 6), "top": 2}
        yield {"profile": profile}
        yield {"profile": profile, "top": 100}


@pytest.mark.parametrize("method", ["fitted", "paper"])
def test_the_releases_models_give_the_same_predictions(release, released_models, method, tmp_path):
    model, events = released_models[method], tmp_path / "events.jsonl"
    document = json.loads(model.read_text())
    assert document["products"]["fixed_columns"] == ["Brand", "Price"]
    assert any("Budget" in expert["when"] for expert in document["experts"])

    events.write_text("\n".join(map(json.dumps, questions())))
    before, after = (
        list(map(json.loads, code.needrate("predict", model, events, "--reasons=all").splitlines()))
        for code in (release, TODAY)
    )
    decisions = {one["decision"] for answer in before for one in answer["predictions"]}
    assert decisions == {"recommend", "skip", "ask"}
    for question, released, today in zip(questions(), before, after, strict=True):
        assert without_additions(today, released) == released, question


def arm_of(customer):
    place = gbhash(SEED, f"c-{customer}", 2)
    return "control" if place < SHARE else "candidate" if 0.5 <= place < 0.5 + SHARE else "live"


class Traffic:
    """Sends visits and ratings, and remembers them. Each customer has one profile and one tent."""

    def __init__(self, pipeline):
        self.pipeline = pipeline
        self.visitors = []
        self.latest_ratings = {}
        self.feedback_sent = 0

    def visit(self, customers):
        events = [
            {
                "event_id": number,
                "customer_id": f"c-{customer}",
                "product": TENTS[customer % len(TENTS)],
                "profile": shop.profile(random.Random(customer), missing=0.1),
            }
            for number, customer in enumerate(customers, len(self.visitors))
        ]
        self.pipeline.produce(json.dumps(event).encode() for event in events)
        self.visitors += customers

    def rate(self, customers):
        """With one malformed rating beside them."""
        rng = random.Random(self.feedback_sent)
        ratings = {customer: rng.choice("1234") for customer in customers}
        events = [
            {"customer_id": f"c-{customer}", "product": TENTS[customer % len(TENTS)], "rating": r}
            for customer, r in ratings.items()
        ]
        values = [*(json.dumps(event).encode() for event in events), b"malformed"]
        self.pipeline.produce(values, self.pipeline.feedback)
        self.latest_ratings |= ratings
        self.feedback_sent += len(values)

    def wait_until_scored(self):
        return self.pipeline.drained(len(self.visitors))

    def wait_until_counted(self):
        group, total = f"{self.pipeline.group}.monitor", len(self.visitors) + self.feedback_sent
        wait_for(lambda: self.pipeline.committed(group) == total)

    def expected_figures(self, arm, answers):
        """By the definitions in docs/rollouts.md."""
        customers = {customer for customer in self.visitors if arm_of(customer) == arm}
        ratings = {c: rating for c, rating in self.latest_ratings.items() if c in customers}
        served = {one["customer_id"]: one["predictions"][0]["probabilities"] for one in answers}
        squared_errors = sum(
            (probability - (label == rating)) ** 2
            for customer, rating in ratings.items()
            for label, probability in served[f"c-{customer}"].items()
        )
        net_satisfaction = sum(1 if rating in shop.SATISFIED else -1 for rating in ratings.values())
        return {
            "customers": len(customers),
            "raters": len(ratings),
            "ratings": len(ratings),
            "satisfaction": net_satisfaction / len(customers),
            "brier": squared_errors / len(ratings),
        }


def succeeds(pipeline, *arguments, env=None):
    done = pipeline.run(*arguments, env=env)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_split_rollout_goes_on_with_its_counts_intact(release, released_models, pipeline):
    name, old, traffic = pipeline.name, release.env, Traffic(pipeline)
    pipeline.create(pipeline.feedback, 2)
    pipeline.create(pipeline.output, 4)
    succeeds(pipeline, "publish", released_models["paper"], name, env=old)
    succeeds(pipeline, "publish", released_models["fitted"], name, "--no-activate", env=old)
    succeeds(pipeline, "rollout", "start", name, 2, "--share", SHARE, "--seed", SEED, env=old)
    monitor = pipeline.start(command="monitor", env=old, wait_for=None)
    worker = pipeline.start(env=old)
    traffic.visit(range(400))
    traffic.wait_until_scored()
    traffic.rate(range(150))
    traffic.wait_until_counted()

    # Each stops with work left for its successor.
    assert monitor.stop() == 0
    traffic.visit(range(400, 500))
    traffic.wait_until_scored()
    traffic.rate(range(400, 450))
    assert worker.stop() == 0
    traffic.visit(range(500, 600))

    pipeline.start(wait_for=None)
    pipeline.start(command="monitor", wait_for=None)
    traffic.visit([*range(600, 700), *range(50)])  # Some are new, and some come back.
    records = traffic.wait_until_scored()
    traffic.rate(range(100, 300))  # Of the release's predictions. Fifty replace an earlier rating.
    traffic.rate(range(450, 650))
    traffic.wait_until_counted()

    assert sorted(ids(records)) == list(range(len(traffic.visitors)))
    rollout = json.loads(succeeds(pipeline, "rollout", "status", name, "--json"))["rollout"]
    assert (rollout["state"], rollout["malformed_ratings"]) == ("running", 4)
    answers = [json.loads(record.value) for record in records]
    served_as = {
        "control": ("control", 1, rollout["id"]),
        "candidate": ("candidate", 2, rollout["id"]),
        "live": ("live", 1, None),
    }
    for answer in answers:
        arm = arm_of(traffic.visitors[int(answer["event_id"])])
        assert (answer["arm"], answer["version"], answer["rollout"]) == served_as[arm]
    for arm in ("control", "candidate"):
        expected = traffic.expected_figures(arm, answers)
        counted = {figure: rollout["arms"][arm][figure] for figure in expected}
        assert counted == pytest.approx(expected, abs=1e-4)


def test_the_releases_cache_serves_with_redis_away(release, released_models, servers, tmp_path):
    with (
        RedisServer(tmp_path / "redis") as redis,
        Pipeline(replace(servers, redis=redis.url), tmp_path) as pipeline,
    ):
        traffic = Traffic(pipeline)
        succeeds(pipeline, "publish", released_models["fitted"], pipeline.name, env=release.env)
        worker = pipeline.start(env=release.env)
        traffic.visit([7])
        traffic.wait_until_scored()
        assert worker.stop() == 0
        redis.stop()

        worker = pipeline.start()
        traffic.visit([7])
        answers = [json.loads(record.value) for record in traffic.wait_until_scored()]
        released, today = sorted(answers, key=lambda answer: answer.pop("event_id"))
        assert without_additions(today, released) == released
        assert metrics(worker)["server_up redis"] == 0
