from needrate.stream.health.heartbeats import Process


def beat(registry, role, lag=0, **details):
    """A heartbeat that does not go stale."""
    process = Process(role=role, place=role, lag=lag, heard=2**40, **details)
    registry.client.hset(registry.keys.processes, role, process.model_dump_json())
