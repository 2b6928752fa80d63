import json

from needrate.events.decoding.interaction_decoder import EXAMPLE
from needrate.sandbox import laptops
from needrate.store.customers import CustomerStore
from needrate.stream.kafka.producer import now_ms
from needrate.tables.reader import read_table
from needrate.tables.writer import write_table
from support import paper, store

NOW = now_ms()
WEIGHTS = {"featherweight": "light", "powerhouse": "heavy", "everyday": "heavy"}


def test_ratings_are_joined_to_earlier_profiles_in_a_table_that_trains(pipeline, tmp_path):
    rows = [
        {"User": f"u{number}", **row, "Weight": WEIGHTS[row["Laptop"]]}
        for number, row in enumerate(laptops.ratings(300, seed=0).to_dicts())
    ]
    write_table(original := tmp_path / "original.csv", list(rows[0]), rows)
    roles = ["--rating=Rating", "--product=Laptop", "--customer=User", "--satisfied=Good"]
    roles.append("--max-experts=3")
    pipeline.run("train", original, *roles, "--publish", pipeline.name)
    pipeline.create(pipeline.feedback, 2)
    pipeline.create(http := f"{pipeline.input}.http", 1)
    for seconds_ago, topic, event in [
        (90, pipeline.input, {"customer_id": 7, "profile": {"Use": "office"}}),
        (80, http, {"customer_id": 7, "profile": {"use": "games", "Age": "=1+1", "x": 1}}),
        (
            75,
            pipeline.input,
            {"customer_id": 7, "product": "everyday", "profile": {"Use": "video"}},
        ),
        (70, pipeline.feedback, {"customer_id": "7", "product": "POWERHOUSE", "rating": "poor"}),
        (60, pipeline.feedback, {"customer_id": "7", "product": "powerhouse", "rating": "good"}),
        (50, pipeline.input, {"customer_id": 7, "profile": {"Use": "study"}}),
        (400, pipeline.feedback, {"customer_id": 8, "product": "everyday", "rating": "Good"}),
        (30, pipeline.input, {"customer_id": 8, "profile": {"Laptop": "everyday"}}),
        (20, pipeline.feedback, {"customer_id": 8, "rating": "Average"}),
        (10, pipeline.feedback, {"customer_id": 8, "rating": "superb"}),
        (10, pipeline.feedback, []),
    ]:
        time = now_ms() - 1000 * seconds_ago
        pipeline.produce([json.dumps(event).encode()], topic, timestamp_ms=time)

    done = pipeline.run("collect", pipeline.name, "-o", collected := tmp_path / "new.csv")
    assert sorted(line.removeprefix("Ratings left out: ") for line in done.stderr.splitlines()) == [
        "1 malformed",
        "1 not on the model's scale",
        "1 repeated, or changed by a later one",
        "1 with no earlier profile of that customer for that product",
        "Ratings that can't be read: 1. For example: Expected `object`, got `array`; " + EXAMPLE,
        f"Wrote 2 rows to {collected}",
    ]
    assert set(read_table(collected).columns) == {*rows[0], "rated_at", "x"}
    assert store.collected(collected, without=["rated_at"]) == [
        {"User": "8", "Laptop": "everyday", "Weight": "heavy", "Rating": "Average"},
        {
            "x": "1",
            "User": "7",
            "Age": "=1+1",
            "Use": "games",
            "Laptop": "powerhouse",
            "Weight": "heavy",
            "Rating": "Good",
        },
    ]
    assert ",'=1+1," in collected.read_text()
    retrained = pipeline.run("train", original, collected, *roles, "--publish", pipeline.name)
    assert (retrained.returncode, retrained.stdout) == (0, "2\n")
    assert "302 rows" in retrained.stderr

    none = pipeline.run("collect", pipeline.name, "-o", collected, "--since=2999-01-01")
    assert (none.returncode, len(read_table(collected))) == (1, 2)


def test_flat_profiles_and_ratings_can_share_a_topic_and_junk_cells_are_left_empty(
    pipeline, tmp_path
):
    pipeline.registry.publish(paper.model())
    profile = {"customer_id": 1, "Age": "M", "CPU": "\0", "Video": "x" * 200_000}
    events = profile, {"customer_id": 1, "rating": "Good"}
    pipeline.produce([json.dumps(event).encode() for event in events], partition=0)
    options = "--field=profile=.", "--feedback-topic", pipeline.input
    pipeline.run("collect", pipeline.name, "-o", tmp_path / "new.csv", *options)
    assert store.collected(tmp_path / "new.csv") == [{"Age": "M", "Rating": "Good"}]


def send(pipeline, topic, seconds_ago, *events, **record):
    values = [json.dumps(event).encode() for event in events]
    pipeline.produce(values, topic, timestamp_ms=NOW - 1000 * seconds_ago, **record)


def test_remembered_visits_give_no_wrong_profile_and_no_file_that_others_can_read(
    pipeline, tmp_path
):
    def scored(customer, profile):
        return {"customer_id": customer, "profile": profile, "products": {}, "is_ranking": True}

    pipeline.registry.publish(paper.model())
    enriched, customers = (
        f"{pipeline.input}.enriched",
        ["well", "degraded", "also degraded", "gone"],
    )
    for topic in enriched, pipeline.output, pipeline.feedback:
        pipeline.create(topic, 1)
    send(pipeline, pipeline.input, 90, *({"customer_id": name} for name in customers))
    CustomerStore(pipeline.registry).forget("gone", NOW - 85_000)
    visited = [("needrate_visit_time", b"%d" % (NOW - 90_000))]
    send(pipeline, enriched, 80, *(scored(c, {"Age": "M"}) for c in customers), headers=visited)
    answer = {"model": pipeline.name, "predictions": [{"product": None}], "degraded": True}
    send(pipeline, pipeline.output, 70, *(answer | {"customer_id": c} for c in customers[1:3]))
    send(
        pipeline, pipeline.feedback, 60, *({"customer_id": c, "rating": "Good"} for c in customers)
    )
    (draft := tmp_path / ".new.csv.0123456789abcdef.draft").touch()

    done = pipeline.run("collect", pipeline.name, "-o", table := tmp_path / "new.csv")
    assert done.stderr.splitlines()[:-1] == [
        "Ratings left out: 2 after a degraded answer, whose profile is unknown",
        "Ratings left out: 1 with no earlier profile of that customer for that product",
    ]
    assert store.collected(table, ["rated_at"]) == [
        {"customer_id": "well", "Age": "M", "Rating": "Good"}
    ]
    assert (table.stat().st_mode & 0o077, draft.exists()) == (0, False)


def test_no_rating_on_another_scale_is_collected_from_any_partition(pipeline, tmp_path):
    pipeline.registry.publish(paper.model())
    pipeline.create(pipeline.feedback, 4)
    send(pipeline, pipeline.input, 90, *({"customer_id": n, "profile": {}} for n in range(46)))
    for partition, word in enumerate(["Good", "Superb", "Great"]):
        ratings = ({"customer_id": 3 * partition + n, "rating": word} for n in range(3))
        send(pipeline, pipeline.feedback, 80 - partition, *ratings, partition=partition)
    mended = ({"customer_id": n, "rating": "Poor"} for n in range(10, 40))
    send(pipeline, pipeline.feedback, 10, *mended, partition=3)
    done = pipeline.run("collect", pipeline.name, "-o", table := tmp_path / "new.csv")
    assert "Ratings such as Great, Superb are on another scale" in done.stderr
    assert store.collected(table) == [{"Rating": "Poor"}] * 10
