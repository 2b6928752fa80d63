"""A guest logs in, on real servers."""

from collections import Counter

from needrate.registry.rollouts import Rollouts
from needrate.store.customer_keys import digest_of
from needrate.store.customers import CustomerStore
from needrate.stream.monitor.tally import Tally
from support import books
from support.pipeline import wait_for
from support.store import counted, holds, post, update


def test_a_guest_who_logs_in_keeps_their_list_and_their_arm_and_is_forgotten_whole(pipeline):
    def ask(names):
        status, answers = post(worker, "/predict", [{"customer_id": name} for name in names])
        assert status == 200, answers
        return answers

    def lists(*names):
        return [[shown["product"] for shown in got["predictions"]] for got in ask(names)]

    def counts():
        return Tally(registry, registry.keys.rollout).read().counts

    def enrolled(events):
        wait_for(lambda: counts()["control:events"] + counts()["candidate:events"] == events)
        return {arm: counts()[f"{arm}:customers"] for arm in ("control", "candidate")}

    registry, model = pipeline.registry, books.model()
    registry.publish(model)
    pipeline.start("--remember", command="monitor", wait_for="Remembering from")
    worker = pipeline.start("--remember")

    views = [{"customer_id": "guest-cookie", "product": f"b{n}", "kind": "view"} for n in (3, 4, 5)]
    post(worker, "/feedback", views)
    counted(registry, views=3)
    as_guest, as_stranger = lists("guest-cookie", "ann-81")
    assert as_guest != as_stranger
    login = {"customer_id": "ann-81", "previous_id": "guest-cookie"}
    assert post(worker, "/identify", login) == (200, {"accepted": 1})
    counted(registry, logins=1)
    assert lists("ann-81", "guest-cookie") == [as_guest, as_guest]

    for wrong in {"customer_id": "c"}, login | {"previous_id": "null"}, login | {"customer_id": ""}:
        status, refusal = post(worker, "/identify", [login, wrong])
        assert status == 400 and refusal["message"].startswith("event 1: ")
    assert post(worker, "/identify", login, headers={"Authorization": None})[0] == 401
    update(pipeline, pipeline.feedback, None, {"customer_id": "bob", "previous_id": "ann-81"})
    counted(registry, logins=1, refused_logins=1)

    done = pipeline.run("customer", "forget", pipeline.name, "guest-cookie")
    assert '"ann-81"' in done.stdout, done.stderr
    ledger = {record.key for record in pipeline.read(f"needrate.{pipeline.name}.ledger")}
    assert {f"forgotten:{digest_of(name)}".encode() for name in login.values()} <= ledger
    assert not any(holds(registry.client, name) for name in login.values())
    assert CustomerStore(registry).facts("ann-81") == []

    other = model.document.model_copy(update={"recommend_at": 0.6})
    registry.publish(type(model)(other), activate=False)
    Rollouts(registry).start(2, 0.5)
    wait_for(lambda: ask(["probe"])[0]["rollout"])
    cookies, customers = ([f"{kind}-{n}" for n in range(200)] for kind in ("cookie", "customer"))
    arms = [got["arm"] for got in ask(cookies)]
    before = enrolled(201)
    assert min(Counter(arms).values()) > 50 and sum(before.values()) == 201
    pairs = zip(customers, cookies, strict=True)
    post(worker, "/identify", [{"customer_id": c, "previous_id": k} for c, k in pairs])
    counted(registry, logins=201)
    assert [got["arm"] for got in ask(customers)] == arms
    wait_for(lambda: enrolled(401) == before)
