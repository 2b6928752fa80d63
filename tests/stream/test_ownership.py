"""Two model names must not share topics by accident."""

from dataclasses import replace

from needrate.sandbox.servers import RedisServer
from needrate.stream.health.heartbeats import running
from support import paper
from support.pipeline import Pipeline, wait_for


def test_a_second_name_is_told_that_the_topics_are_taken(servers, tmp_path):
    (tmp_path / "second").mkdir()
    with (
        RedisServer(tmp_path / "redis") as redis,
        Pipeline(servers := replace(servers, redis=redis.url), tmp_path) as first,
        Pipeline(servers, tmp_path / "second") as second,
    ):

        def refusal(command, *options, **env):
            child = second.start(*options, command=command, env=env, wait_for="needrate: ")
            assert child.process.wait() == 1
            return child.output()

        default, output = (
            dict.fromkeys(["NEEDRATE_PRODUCT_TOPIC", "NEEDRATE_CUSTOMER_TOPIC"], ""),
            {"NEEDRATE_OUTPUT_TOPIC": first.output},
        )
        first.registry.publish(paper.model()), second.registry.publish(paper.model())
        monitor = first.start("--remember", command="monitor", env=default, wait_for="Remembering")
        wait_for(lambda: running(first.registry))
        assert f'belongs to the model "{first.name}"' in refusal("serve", "--take-over", **output)
        assert "--customer-topic, --product-topic" in refusal("monitor", "--remember", **default)

        done = second.run(
            "customer", "forget", second.name, "c", env={"NEEDRATE_CUSTOMER_TOPIC": ""}
        )
        assert done.returncode == 1 and "own with --customer-topic" in done.stderr

        monitor.stop()
        first.registry.client.delete(first.registry.keys.processes)
        assert "add --take-over" in refusal("serve", **output)
        second.start("--take-over", env=output | {"NEEDRATE_INPUT_TOPIC": first.input})
