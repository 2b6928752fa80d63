"""The Redis rights that the manual gives, on a cluster."""

import json
from dataclasses import replace

from benchmarks.replicated import as_cluster, client_of
from needrate.registry.redis_client import for_any_key
from needrate.registry.registry import Registry
from needrate.registry.rollouts import Rollouts
from needrate.store.customers import CustomerStore
from support import paper
from support.mishaps import assert_recovers
from support.pipeline import Pipeline, says, wait_for

READING = "~needrate:* +@read +@connection +info +time +cluster|slots"
USERS = {
    "worker": READING,
    # Managed services often lack WAIT.
    "operator": f"{READING} &needrate:* +@write +@scripting +@pubsub -wait",
}


def test_the_least_rights_are_enough(servers, tmp_path):
    with as_cluster(tmp_path) as cluster:
        for node in cluster.nodes:
            for user, rights in USERS.items():
                client_of(node).execute_command("ACL SETUSER", user, "on", ">pw", *rights.split())
        urls = {user: cluster.url.replace("//", f"//{user}:pw@") for user in USERS}
        with Pipeline(replace(servers, redis=urls["operator"]), tmp_path) as pipeline:
            registry, customers = pipeline.registry, [f"c-{number}" for number in range(30)]
            assert [registry.publish(paper.model(number)) for number in range(3)] == [1, 2, 3]
            worker = pipeline.start("--remember", env={"NEEDRATE_REDIS": urls["worker"]})
            monitor = pipeline.start("--remember", command="monitor", wait_for="Remembering")

            rolled_back = pipeline.run("rollback", pipeline.name)
            assert (rolled_back.returncode, registry.find(None).version) == (0, 2)
            says(worker, "@2 (")
            assert Rollouts(registry).start(3, None).candidate.version == 3

            updates = [b'{"customer_id": "%b", "Age": "M"}' % name.encode() for name in customers]
            pipeline.produce(updates, pipeline.customers)
            reader = Registry(urls["worker"], pipeline.name)
            store = CustomerStore(reader)
            wait_for(lambda: all(found.attributes for found in store.recall(customers).values()))
            assert for_any_key(reader.client).info("memory")
            pipeline.produce([b'{"customer_id": "%b"}' % name.encode() for name in customers])
            predictions = [json.loads(each.value) for each in pipeline.drained(len(customers))]
            assert ["Age" in each["unknown"] for each in predictions] == [False] * len(customers)
            assert_recovers(monitor)
