"""A merchandiser's file, from the command to workers and the monitor."""

import json
from dataclasses import replace

from needrate.sandbox.servers import RedisServer
from needrate.store.customers import CustomerStore
from needrate.stream.kafka.producer import now_ms
from needrate.stream.monitor.customer_data import customer_data
from support import grocer
from support.pipeline import Pipeline, says, wait_for
from support.store import counted, post

HOME = "[home]\nlist = 'bestsellers'\ntop = 2\nrules.rotate = { after = 2, by = 1e-6 }\n"


def test_workers_follow_the_rules_rotate_and_keep_them_without_redis(servers, tmp_path):
    with (
        RedisServer(tmp_path / "redis") as redis,
        Pipeline(replace(servers, redis=redis.url), tmp_path, partitions=1) as pipeline,
    ):
        registry, file = pipeline.registry, tmp_path / "rules.toml"
        registry.publish(grocer.model())
        pipeline.start("--remember", command="monitor", wait_for=None)
        worker = pipeline.start("--remember", "--redis-wait=5", wait_for=None)

        def rules(command, *more):
            return pipeline.run("rules", command, pipeline.name, *more)

        def answer():
            return post(worker, "/predict", {"placement": "home", "customer_id": "c"})[1]

        def listed(event):
            return [each["product"] for each in event["predictions"]]

        def showings(count):
            wait_for(lambda: len(customer_data(registry, "c").showings) == count)

        file.write_text(HOME + "rules.pin = [{ product = 'tea99' }]")
        refused = rules("set", file)
        assert refused.returncode == 1
        assert '`home.rules.pin[0].product` is "tea99"' in refused.stderr
        file.write_text(HOME)
        assert rules("set", file).stdout == "1\n"
        says(worker, "Assigned partitions")
        says(worker, "Serving rules version 1")
        post(worker, "/feedback", {"customer_id": "c", "product": "jam1", "kind": "dislike"})
        counted(registry, dislikes=1)

        first = listed(answer())
        pipeline.produce([b'{"placement": "home", "customer_id": "c"}'])
        streamed = json.loads(pipeline.read(until=lambda records: len(records) == 2)[-1].value)
        assert (listed(streamed), streamed["rules_version"]) == (first, 1)
        showings(2)
        assert set(first).isdisjoint(listed(answer()))
        post(worker, "/feedback", {"customer_id": "c", "product": first[0], "kind": "view"})
        counted(registry, views=1)
        assert set(first) & set(listed(answer())) == {first[0]}
        showings(4)
        CustomerStore(registry).forget("c", now_ms())
        assert not customer_data(registry, "c").showings

        file.write_text("[home]\ntop = 5\n")
        assert rules("set", file).stdout == "2\n"
        wait_for(lambda: len(listed(answer())) == 5)
        assert "rotates" not in answer()
        assert rules("rollback").returncode == 0
        wait_for(lambda: answer()["rules_version"] == 1)
        assert rules("show").stdout == HOME
        listing = json.loads(rules("versions", "--json").stdout)
        assert (listing["live"], len(listing["versions"])) == (1, 2)

        worker.stop()
        redis.stop()
        worker = pipeline.start(wait_for="from disk")
        assert (len(listed(restarted := answer())), restarted["rules_version"]) == (2, 1)
