"""The loop in one process, with needrate's own scoring, retraining, counting and verdicts.

Lists stand in for Kafka, Redis and the folder of ratings.
"""

from collections.abc import Callable
from dataclasses import replace

import msgspec

from needrate.models import Model
from needrate.recommend.query import Options
from needrate.rollout.attribution import Served
from needrate.rollout.counts import Counts
from needrate.rollout.customer_record import Customer, Rated
from needrate.rollout.verdict import decide, next_step
from needrate.scoring.batch import Deployed, Message, RunningRollout
from needrate.scoring.pipeline import Pipeline
from needrate.tables.table import PROPENSITY, Table
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.successor import Retrainer
from needrate.trainer.training import train

from .changing_shop import SETTINGS, Event, Row, Shop

EXPLORE = 0.1

VISITS_A_DAY = 4000
DAYS_TO_DECIDE = 14
LOOKS_A_DAY = 8


class SimulatedLoop:
    def __init__(self, shop: Shop, explore: float) -> None:
        self._shop, self._pipeline = shop, Pipeline(Options(reasons=0, explore=explore))
        self.live = train(shop.table(), SETTINGS, measure=False)
        self.collected: list[Row] = []
        self.promotions: list[float] = []
        """What each added to the true share of satisfied visitors."""
        self.rollouts = 0
        self.rollout: RunningRollout | None = None
        self._seen = self._seen_by_candidate = self._looks = 0
        self._counts = Counts()

    def day(self, corrupt: Callable[[Row], Row] = lambda row: row) -> float:
        """Gives the true share of visitors who are satisfied by what they were served."""
        served = 0.0
        for _ in range(LOOKS_A_DAY):
            visits = self._shop.visits(VISITS_A_DAY // LOOKS_A_DAY)
            deployed = Deployed("shop", None, self.live, self.rollout)
            messages = [Message(msgspec.json.encode(one), "visits", 0) for one in visits]
            list(self._pipeline.run(messages, deployed))
            answers = [msgspec.json.decode(message.output) for message in messages]
            for visit, answer, message in zip(visits, answers, messages, strict=True):
                if feedback := self._shop.feedback(visit, answer):
                    feedback = corrupt(feedback)
                    propensity = str(answer["predictions"][0].get("propensity", ""))
                    self.collected.append(visit["profile"] | feedback | {PROPENSITY: propensity})
                if answer["rollout"]:
                    twin = [msgspec.json.decode(message.shadow.output)] if message.shadow else []
                    self._count([answer, *twin], feedback)
            served += self._shop.mean_chance((one["profile"] for one in visits), answers)
            if self.rollout:
                self._judge(self.rollout)
        return served / LOOKS_A_DAY

    def night(self) -> None:
        if self.rollout:
            return
        tables = Tables(Table.from_dicts("ratings", self._shop.export + self.collected))
        retrainer = Retrainer(self.live, tables, ("customer_id",), lambda _: None)
        attempt = retrainer.attempt(len(self.collected) - self._seen)
        if attempt.is_better:
            seed, candidate = str(self._shop.random.random()), Deployed("shop", None, attempt.model)
            self._begin(RunningRollout(seed, seed, None, candidate))
            self._seen_by_candidate, self.rollouts = len(self.collected), self.rollouts + 1

    def _begin(self, rollout: RunningRollout) -> None:
        self.rollout, self._counts, self._looks = rollout, Counts(), 0

    def _count(self, answers: list[Event], feedback: Row | None) -> None:
        customer = Customer(exact_ids=True)
        for answer in answers:
            for one in answer["predictions"]:
                served = Served(0, 0, one["decision"] == "recommend", one["probabilities"])
                customer.serve(answer["arm"], one["product"], served)
        if feedback:
            customer.rate(feedback["product"], Rated(1, 1, feedback["rating"]))
        self._counts.update(customer.counts({"good"}, window_ms=1))

    def _judge(self, rollout: RunningRollout) -> None:
        self._looks += 1
        in_shadow, time_used = rollout.share is None, self._looks / LOOKS_A_DAY / DAYS_TO_DECIDE
        verdict = decide(self._counts, "brier" if in_shadow else "satisfaction", in_shadow)
        if not (step := next_step(verdict, self._counts, rollout.share, time_used)):
            return
        if step.action != "ramp":
            self.rollout = None
            if step.action == "promoted":
                self._promote(rollout.candidate.model)
        elif in_shadow:
            self._begin(replace(rollout, share=step.share))
        else:
            self.rollout = replace(rollout, share=step.share)

    def _promote(self, model: Model) -> None:
        self.promotions.append(self._shop.worth(model) - self._shop.worth(self.live))
        self.live, self._seen = model, self._seen_by_candidate
