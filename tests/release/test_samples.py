"""All that each release stored opens whole, and says what that release said of it."""

import asyncio
import json
import shutil
from unittest.mock import AsyncMock

import pytest
from click.testing import CliRunner

from needrate.cli import needrate
from needrate.common.troubles import Troubles
from needrate.loop.folder import locked
from needrate.registry.cache import Cache
from needrate.store.catalogue_follower import CatalogueFollower
from needrate.stream.worker.outbox import Outbox
from needrate.stream.worker.write_queue import WriteQueue
from release.interface import SAMPLES
from support.additions import without_additions
from support.pipeline import fetch, wait_for

WITH_STORE = ["3bcb87e", "format-3"]
EVERY = ["288082a", *WITH_STORE]
OF_THE_MOMENT = {"name", "model", "expires", "processes", "troubles"}


def read(sample, name):
    return json.loads((SAMPLES / sample / name).read_text())


def restore(registry, sample):
    client = registry.client
    for stored_key, (kind, value) in read(sample, "redis.json").items():
        key = stored_key.replace("shop", registry.name)
        if kind == "string":
            client.set(key, value.encode("latin-1"))
        elif kind == "hash":
            client.hset(key, mapping={name: text.encode("latin-1") for name, text in value.items()})
        elif kind == "list":
            client.rpush(key, *(text.encode("latin-1") for text in value))
        elif kind == "zset":
            client.zadd(key, value)
        else:
            client.sadd(key, registry.name)


def assert_same(today, released):
    lasting = {name: value for name, value in released.items() if name not in OF_THE_MOMENT}
    assert without_additions(today, lasting) == lasting


@pytest.mark.parametrize("sample", EVERY)
def test_redis_gives_the_same_versions_counts_and_customers(servers, registry, sample):
    restore(registry, sample)
    for command, printed in read(sample, "expected.json")["printed"]:
        arguments = [word.replace("NAME", registry.name) for word in command]
        done = CliRunner().invoke(needrate, arguments, env=servers.variables())
        assert done.exit_code == 0, done.output
        assert_same(json.loads(done.stdout), printed)
    assert len({registry.load(version).digest for version in registry.versions()}) == 2


@pytest.mark.parametrize("sample", ["288082a", "3bcb87e"])
def test_a_whole_file_is_exported_unchanged_and_can_be_pruned(registry, sample):
    restore(registry, sample)
    stored = registry.client.hget(registry.keys.models, 1)
    assert registry.load(registry.find(1)).to_json() == stored
    registry.activate(2)
    assert registry.prune(keep=1) == [1]
    assert registry.client.hkeys(registry.keys.models) == [b"2"]


def test_workers_give_the_same_answers(pipeline):
    workers = {}
    for sample in EVERY:
        pipeline.name = f"{pipeline.group}.{sample}"
        topics = {
            f"NEEDRATE_{role.upper()}_TOPIC": f"{pipeline.name}.{role}"
            for role in ("input", "output", "feedback")
        }
        pipeline.create(topics["NEEDRATE_INPUT_TOPIC"], 1)
        restore(pipeline.registry.sibling(pipeline.name), sample)
        options = ["--remember", "--redis-wait=5"] if sample in WITH_STORE else []
        workers[sample] = pipeline.start(*options, env=topics, wait_for=None)
    for sample, worker in workers.items():
        wait_for(lambda worker=worker: fetch(worker, "/readyz")[0] == 200)
        for question, answer in read(sample, "expected.json")["answers"]:
            status, today = fetch(worker, "/predict", json.dumps(question).encode())
            assert status == 200, today
            assert_same(json.loads(today), answer)


@pytest.mark.parametrize("sample", EVERY)
def test_the_cache_has_the_live_model_and_the_products(registry, sample, tmp_path):
    cache = Cache(tmp_path, "redis:6379/0", "shop")
    shutil.copy(SAMPLES / sample / "cache.json", cache.path)
    cached, (_, answer) = cache.load(), read(sample, "expected.json")["answers"][0]
    assert (cached.version, cached.model.digest[:12]) == (1, answer["digest"])
    if sample in WITH_STORE:
        follower = CatalogueFollower(registry, SAMPLES / sample / "cache.products")
        catalogue = follower.current(cached).model.catalogue
        products = catalogue.lookup.codes(["b0", "b1", "b2", "b900"])
        assert catalogue.available[products].tolist() == [True, False, False, True]
        assert catalogue.cells("price", products[[0, 3]]) == ["1.5", "9"]


@pytest.mark.parametrize("sample", WITH_STORE)
def test_the_folder_has_its_ratings_and_offsets(sample, tmp_path):
    path = shutil.copytree(SAMPLES / sample / "ratings", tmp_path / "ratings")
    state = read(sample, "ratings/state.json")
    with locked(path, "shop") as folder:
        assert len(folder.rows(list)[0]) == state["untried"] > 0
        assert len(folder.purchases(list)[0]) == len(state.get("purchases", ()))
        assert folder.state.offsets == state["offsets"]


def test_the_outbox_is_sent(tmp_path):
    async def send():
        queue = WriteQueue(producer, Outbox(tmp_path), print, Troubles())
        sending = asyncio.create_task(queue.keep_sending())
        await asyncio.sleep(0)
        await queue.close()
        await sending

    producer = AsyncMock()
    shutil.copy(SAMPLES / "format-3/outbox.records-1", tmp_path)
    asyncio.run(send())
    writes = [write for call in producer.deliver.await_args_list for write in call.args[0]]
    sent = [json.loads(record.value) for write in writes for record in write.records]
    _, answer = read("format-3", "expected.json")["answers"][0]
    assert answer["predictions"] in [event.get("predictions") for event in sent]
    assert not list(tmp_path.iterdir())
