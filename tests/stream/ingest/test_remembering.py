"""A shop whose page views carry only an id, on real servers."""

import json
import random
import signal
from dataclasses import replace

from needrate.models import Model
from needrate.registry.rollouts import Rollouts
from needrate.sandbox.servers import RedisServer
from needrate.store.customer_keys import digest_of
from needrate.store.customers import CustomerStore
from needrate.store.facts import Fact
from needrate.store.products import ProductStore
from needrate.store.progress import Progress
from needrate.stream.kafka.producer import now_ms
from needrate.stream.monitor.customer_data import customer_data
from needrate.tables.reader import read_table
from needrate.tables.writer import write_table
from support import books
from support.pipeline import Pipeline, cause, fetch, metrics, says, wait_for
from support.store import counted, history, holds, post, stored, update

CUSTOMER = "c1-7"


def model_without_choices():
    """For tests that compare answers from different moments, since interest moves with time."""
    return Model(books.model().document.model_copy(update={"choices": None}))


def load(pipeline, model=None):
    pipeline.registry.publish(model or books.model())
    for name, table in books.TABLES.items():
        write_table(pipeline.folder / f"{name}.csv", list(table.columns), table.to_dicts())
    tables = "ratings.csv", "--customer-table=customers.csv", "--product-table=products.csv"
    done = pipeline.run("load", pipeline.name, *tables, cwd=pipeline.folder)
    assert done.returncode == 0, done.stderr


def monitor(pipeline, *options):
    return pipeline.start("--remember", *options, command="monitor", wait_for="Remembering from")


def answer(worker, **event):
    status, answered = post(worker, "/predict", {"customer_id": CUSTOMER} | event)
    assert status == 200, answered
    return answered


def listed(worker, **event):
    return [one["product"] for one in answer(worker, **event)["predictions"]]


def without_interest(answered):
    """The part of a list that does not depend on when anything was done, or asked."""
    return [got | dict.fromkeys(("interest", "score", "why")) for got in answered["predictions"]]


def test_an_id_is_enough_and_lists_follow_ratings_purchases_and_the_catalogue(pipeline):
    load(pipeline)
    monitor(pipeline)
    workers = pipeline.start("--remember"), pipeline.start("--remember", "--group=another")
    worker, people = workers[0], books.TABLES["customers"].to_dicts()
    ratings = books.TABLES["ratings"].to_dicts()
    histories = books.histories(ratings)
    pasts = [histories.get(person["customer"]) for person in people]
    wanted = books.model().predict(people, history=pasts, rank_by="satisfaction")
    ids = [{"customer_id": person["customer"], "rank_by": "satisfaction"} for person in people]
    _, answers = post(worker, "/predict", ids)
    assert list(map(without_interest, answers)) == list(map(without_interest, wanted))

    # Interest depends on the time, so both events go in one request.
    (profile,) = (person for person in people if person["customer"] == CUSTOMER)
    activity = [
        {"product": row["book"], "rating": row["stars"], "time": row["time"]}
        for row in ratings
        if row["customer"] == CUSTOMER
    ]
    events = [{"customer_id": CUSTOMER}, {"profile": profile, "activity": activity}]
    _, (remembered, told) = post(worker, "/predict", events)
    assert remembered["predictions"] == told["predictions"]

    rated, bought, *_ = listed(worker)
    feedback = [{"product": rated, "rating": 1}, {"product": bought, "value": 9.5}]
    done = post(worker, "/feedback", [{"customer_id": CUSTOMER} | one for one in feedback])
    assert done == (200, {"accepted": 2}) and len(pipeline.read(pipeline.feedback)) == 2
    wait_for(lambda: {rated, bought}.isdisjoint(listed(worker, top=100)))

    sold_out, deleted, cheap, *_ = listed(worker)
    update(pipeline, pipeline.products, sold_out, {"available": False})
    update(pipeline, pipeline.products, deleted, None)
    update(pipeline, pipeline.products, cheap, {"price": 50})
    update(pipeline, pipeline.products, cheap, {"price": 1}, timestamp_ms=now_ms() - 60_000)
    update(pipeline, pipeline.products, "b900", {"title": "New", "price": 2, "genres": ["Crime"]})
    counted(pipeline.registry, product_updates=4, product_tombstones=1)
    for one in workers:
        wait_for(lambda: {*listed(one, where={"price": {"max": 2}})} == {cheap, "b900"})  # noqa: B023
        wait_for(lambda: {sold_out, deleted}.isdisjoint(listed(one, top=100)))  # noqa: B023

    # The stream gets the same, and a version that is published later has today's catalogue.
    other = books.model().document.model_copy(update={"recommend_at": 0.6})
    pipeline.registry.publish(type(books.model())(other))
    for one in workers:
        says(one, f"Serving {pipeline.name}@2")
    update(pipeline, pipeline.input, CUSTOMER, {"event_id": "streamed", "where": {"price": 2}})
    records = pipeline.read(until=lambda got: any(b'"streamed"' in one.value for one in got))
    streamed = json.loads(next(one.value for one in records if b'"streamed"' in one.value))
    assert (streamed["version"], streamed["predictions"][0]["title"]) == (2, "New")


def test_feedback_is_checked_and_passes_a_monitors_mapping(pipeline):
    pipeline.registry.publish(books.model())
    options = "--only=event=Rated", "--customer-field=attributes=after"
    watcher = monitor(pipeline, *options, "--customer-field=id=key:json:id")
    worker, good = pipeline.start(), {"customer_id": 7, "product": "b1", "rating": 5}
    for change, kind in [
        ({"rating": 9}, "UnknownRating"),
        ({"customer_id": "null"}, "NoCustomer"),
        ({"rating": None}, "InvalidEvent"),
        ({"rating": None, "value": "a lot"}, "InvalidEvent"),
    ]:
        status, refusal = post(worker, "/feedback", [good, good | change])
        assert (status, refusal["error"], refusal["message"][:7]) == (400, kind, "event 1")
    assert post(worker, "/feedback", good)[0] == 200
    assert fetch(worker, "/predict", b'{"customer_id": 7}')[0] == 400

    update(pipeline, pipeline.customers, '{"id": 7}', {"after": {"AGE": 30, "plan": {"kind": "a"}}})
    update(pipeline, pipeline.customers, '{"id": 7}', {"after": {"Age": None, "n": 10**30}})
    update(pipeline, pipeline.customers, "7", {"after": {"age": 1}})
    update(pipeline, pipeline.customers, '{"id": 7}', b"[")
    counted(pipeline.registry, ratings=1, customer_updates=2, rejected=2)
    record = CustomerStore(pipeline.registry).record("7")
    assert record.attributes == {"plan.kind": "a", "age": None, "n": str(10**30)}
    assert history(record) == {"b1": "5"}
    assert "--customer-field id=key:text" in watcher.output()
    assert "rejected: 2" in pipeline.run("rollout", "status", pipeline.name).stdout


def test_nothing_holds_a_forgotten_id_and_a_replay_does_not_bring_it_back(pipeline):
    registry, people = pipeline.registry, [f"{pipeline.name}-{how}" for how in ("asks", "deleted")]
    registry.publish(books.model())
    first, worker = monitor(pipeline), pipeline.start("--remember")
    for person in *people, "stays":
        update(pipeline, pipeline.customers, person, {"age": 30, "email": f"{person}@example.com"})
        answer(worker, customer_id=person, product="b1")
        post(worker, "/feedback", {"customer_id": person, "product": "b1", "rating": 5})
        wait_for(lambda: (held := customer_data(registry, person)).ratings and held.monitor)  # noqa: B023
    shown = pipeline.run("customer", "show", pipeline.name, people[0]).stdout
    assert "@example.com" in shown and "The monitor's live record" in shown
    assert all(holds(registry.client, person) for person in people)

    pipeline.run("customer", "forget", pipeline.name, people[0])
    update(pipeline, pipeline.customers, people[1], None)
    counted(registry, customer_tombstones=2)
    assert not any(holds(registry.client, person) for person in people)

    done = pipeline.run("collect", pipeline.name, "-o", table := pipeline.folder / "new.csv")
    assert "2 by customers who were forgotten" in done.stderr and people[0] not in table.read_text()

    first.stop()
    registry.client.delete(registry.keys.progress)
    second = monitor(pipeline, "--group", again := f"{pipeline.name}.again")
    counted(registry, customer_tombstones=2, customer_updates=3, ratings=3)
    wait_for(lambda: pipeline.committed(again) == 6)
    assert not any(holds(registry.client, person) for person in people)
    assert (
        customer_data(registry, "stays").monitor and "lost" not in first.output() + second.output()
    )


def visit(pipeline, event_id, **event):
    update(pipeline, pipeline.input, CUSTOMER, {"event_id": event_id} | event)


def streamed(pipeline, event_id):
    def among(records):
        return [got for r in records if (got := json.loads(r.value))["event_id"] == event_id]

    (found,) = among(pipeline.read(until=among))
    return found


def stream_waits(worker):
    wait_for(lambda: "waits for the store" in fetch(worker, "/readyz/stream")[1], seconds=30)
    assert fetch(worker, "/healthz")[0] == fetch(worker, "/readyz")[0] == 200


def test_with_redis_slow_or_away_the_stream_waits_and_only_requests_degrade(servers, tmp_path):
    with (
        RedisServer(tmp_path / "redis") as redis,
        Pipeline(replace(servers, redis=redis.url), tmp_path) as pipeline,
    ):
        load(pipeline, model := model_without_choices())
        other = Model(model.document.model_copy(update={"recommend_at": 0.6}))
        pipeline.registry.publish(other, activate=False)
        Rollouts(pipeline.registry).start(2, None)
        given = {"profile": {"age": 30}}
        sold_out, *rest = model.predict([given["profile"]], top=11)[0]["predictions"]
        gone = Fact(now_ms(), 0, "attribute", "available", False)
        ProductStore(pipeline.registry).add({sold_out["product"]: [gone]})
        worker = pipeline.start("--remember", "--redis-wait=1")
        personal = answer(worker, event_id="whole", **given)
        assert personal["arm"] == "control" and personal["predictions"] != rest

        redis.child.process.send_signal(signal.SIGSTOP)
        visit(pipeline, "paused", **given)
        alone = answer(worker, event_id="degraded", **given)
        assert (alone["degraded"], alone["predictions"]) == (True, rest)
        assert (alone["arm"], alone["rollout"]) == ("live", None)
        stream_waits(worker)
        assert (metrics(worker)["degraded_events_total"], pipeline.committed()) == (1, 0)
        redis.child.process.send_signal(signal.SIGCONT)
        assert streamed(pipeline, "paused") == personal | {"event_id": "paused"}
        says(worker, "Redis answers in time again")
        assert answer(worker, event_id="whole", **given) == personal
        assert worker.output().count("Assigned partitions") == 1

        pipeline.registry.client.save()
        redis.stop()
        visit(pipeline, "away", **given)
        stream_waits(worker)
        assert worker.stop() == 0
        update(pipeline, pipeline.input, None, {"event_id": "nameless"} | given)
        worker = pipeline.start("--remember")
        stream_waits(worker)
        alone = answer(worker, event_id="degraded", customer_id=None, **given)
        assert (alone["degraded"], alone["predictions"], pipeline.committed()) == (True, rest, 1)
        redis.start()
        assert streamed(pipeline, "away")["predictions"] == personal["predictions"]
        assert "degraded" not in streamed(pipeline, "nameless")
        assert worker.stop() == 0
        for topic in f"{pipeline.input}.http", f"{pipeline.input}.enriched":
            assert (held := pipeline.read(topic)) and all(b"degraded" not in r.value for r in held)
        assert all(b"degraded" not in r.value for r in pipeline.read(f"{pipeline.output}.shadow"))


def test_a_damaged_customer_is_a_dead_letter_until_they_are_loaded_again(pipeline):
    load(pipeline, model_without_choices())
    worker = pipeline.start("--remember")
    personal = answer(worker)["predictions"]
    key = pipeline.registry.keys.customer_prefix + digest_of(CUSTOMER)
    pipeline.registry.client.set(key, b"damaged")
    visit(pipeline, "damaged"), visit(pipeline, "next", customer_id="c1-8")
    assert "degraded" not in streamed(pipeline, "next") and answer(worker)["degraded"]
    dashboard = pipeline.start(command="dashboard", wait_for=None)
    assert "damaged" in fetch(dashboard, "/answer", f"customer_id={CUSTOMER}".encode())[1]
    pipeline.drained(2)
    (letter,) = pipeline.read(pipeline.dead_letters)
    assert cause(letter) == "DamagedCustomer" and "needrate load" in str(letter.headers)
    assert "scored: 0; still" in pipeline.run("replay", pipeline.name, "--remember").stdout
    load(pipeline, model_without_choices())
    assert "scored: 1; still" in pipeline.run("replay", pipeline.name, "--remember").stdout
    assert streamed(pipeline, "damaged")["predictions"] == personal


def feed(pipeline, part, began_ms):
    """Out of order, and with tombstones."""
    chance = random.Random(part)

    async def work(producer):
        for _ in range(1500):
            customer, book = f"c{chance.randrange(40)}", f"b{chance.randrange(40)}"
            topic, key, body = chance.choice(
                [
                    (
                        pipeline.feedback,
                        customer,
                        {"product": book, "rating": chance.randint(1, 5)},
                    ),
                    (pipeline.feedback, customer, {"product": book, "value": 5}),
                    (pipeline.customers, customer, {"age": chance.randint(18, 80)}),
                    (pipeline.products, book, {chance.choice(["price", "available"]): part}),
                ]
            )
            is_tombstone = topic != pipeline.feedback and chance.random() < 0.02
            value = None if is_tombstone else json.dumps(body).encode()
            time = began_ms + 100 * part + chance.randrange(300)
            await producer.send(topic, value, key.encode(), timestamp_ms=time)
        await producer.flush()

    pipeline.producing(work)


def test_kills_and_an_older_copy_of_redis_leave_the_store_of_an_undisturbed_run(pipeline, tmp_path):
    def read_all(registry, total):
        def read():
            return sum(n for name, n in Progress(registry).read().items() if ":" in name)

        wait_for(lambda: read() == total)

    pipeline.registry.publish(books.model())
    monitor(pipeline)
    with RedisServer(tmp_path / "redis") as redis:
        shaken, began_ms = type(pipeline.registry)(redis.url, pipeline.name), now_ms()
        shaken.publish(books.model())
        options = "--remember", "--group=shaken-" + pipeline.name
        env = {"NEEDRATE_REDIS": redis.url}
        monitors = [
            pipeline.start(*options, command="monitor", env=env, wait_for="Remembering")
            for _ in range(2)
        ]
        worker = pipeline.start("--remember", env=env)
        feed(pipeline, 0, began_ms)
        worker.stop(signal.SIGKILL)
        shaken.client.save()
        feed(pipeline, 1, began_ms)
        monitors[0].stop(signal.SIGKILL)
        read_all(shaken, 3000)
        redis.stop(signal.SIGKILL)  # It comes back without the second part.
        feed(pipeline, 2, began_ms)
        redis.start()
        read_all(shaken, 4500), read_all(pipeline.registry, 4500)
        assert stored(shaken) == stored(pipeline.registry)
        assert all(stored(shaken))
        assert Progress(shaken).counts() == Progress(pipeline.registry).counts()


def test_collect_writes_what_was_really_used(pipeline, tmp_path):
    load(pipeline)
    monitor(pipeline)
    worker = pipeline.start("--remember")
    first, second, unshown = "b1", "b2", "b3"

    def reprice(product, price):
        update(pipeline, pipeline.products, product, {"price": price})
        wait_for(lambda: product in listed(worker, customer_id="x", where={"price": price}))

    update(pipeline, pipeline.customers, CUSTOMER, {"age": 41, "city": "Leeds"})
    counted(pipeline.registry, customer_updates=1)
    reprice(first, 3), reprice(unshown, 28.5)
    answer(worker, profile={"device": "phone"}, products=[first, {"id": second, "price": 4}])
    answer(worker, exclude=[first, second, unshown], top=1)
    reprice(first, 5)
    update(pipeline, pipeline.customers, CUSTOMER, {"age": 42})
    for product in first, second, unshown:
        post(worker, "/feedback", {"customer_id": CUSTOMER, "product": product, "rating": 4})
    post(worker, "/feedback", {"customer_id": CUSTOMER, "product": first, "value": 3})
    pipeline.read(
        f"{pipeline.input}.enriched", lambda got: any(b'"price":"5"' in r.value for r in got)
    )

    done = pipeline.run("collect", pipeline.name, "-o", path := tmp_path / "new.csv")
    assert "1 purchases, which have no rating" in done.stderr
    rows = {row["book"]: row for row in read_table(path).to_dicts()}
    shown = ("customer", "age", "city", "device", "price", "stars")
    assert [tuple(map(rows[book].get, shown)) for book in (first, second, unshown)] == [
        (CUSTOMER, "41", "Leeds", "phone", "3", "4"),
        (CUSTOMER, "41", "Leeds", "phone", "4", "4"),
        (CUSTOMER, "41", "Leeds", None, "28.5", "4"),
    ]
    assert all(row["time"].endswith("Z") and row["genres"] for row in rows.values())
