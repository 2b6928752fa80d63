from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from needrate.models import Model, NeedrateError
from needrate.registry import transaction
from needrate.registry.gate import Gated
from needrate.registry.registry import Registry
from support import paper, shop


def live(registry):
    return registry.find(None).version


def publish(registry, count):
    return [registry.publish(paper.model(variant)) for variant in range(count)]


def test_a_published_model_comes_back_whole(registry):
    assert publish(registry, 2) == [1, 2]
    assert registry.load(registry.find(1)).to_json() == paper.model(0).to_json()
    assert live(registry) == 2


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(transaction, "CHUNK_BYTES", 100)


def uploads(registry):
    return registry.client.keys(registry.keys.upload("*"))


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("sample", ["model-1-fitted.json", "model-2-history.json"])
def test_a_file_is_kept_unchanged_in_chunks_until_it_is_pruned(registry, sample):
    path, key = Path(__file__).parents[1] / "samples" / sample, registry.keys.file(1)
    registry.publish(Model.load(path), activate=False)
    assert registry.load(registry.find(1)).to_json() == path.read_bytes()
    assert max(map(len, registry.client.lrange(key, 0, -1))) == 100
    assert (registry.client.ttl(key), uploads(registry)) == (-1, [])
    registry.publish(paper.model())
    assert (registry.prune(keep=1), registry.client.exists(key)) == ([1], 0)


@pytest.mark.usefixtures("small_chunks")
def test_an_upload_that_is_never_committed_expires_or_is_deleted(registry):
    dying = transaction.Transaction(registry.client, registry.keys, "a publisher")
    dying.store_file(1, paper.model().to_json())
    assert [registry.client.ttl(key) > 0 for key in uploads(registry)] == [True]
    dying.close()
    assert (uploads(registry), registry.versions()) == ([], [])


@pytest.mark.usefixtures("small_chunks")
def test_an_upload_that_loses_a_chunk_is_sent_again(registry, monkeypatch):
    commit, lost = transaction.Transaction.commit, []

    def lose_one_first(self):
        lost[:] = lost or [registry.client.lpop(*uploads(registry))]
        return commit(self)

    monkeypatch.setattr(transaction.Transaction, "commit", lose_one_first)
    assert registry.publish(paper.model()) == 1
    assert registry.load(registry.find(1)).to_json() == paper.model().to_json()
    assert lost[0] and uploads(registry) == []


def test_publishing_a_stored_model_gives_its_version_and_makes_it_live(registry):
    publish(registry, 2)
    assert registry.publish(paper.model(0)) == 1
    assert (live(registry), len(registry.versions())) == (1, 2)


def test_a_version_can_be_stored_without_going_live(registry):
    assert registry.publish(paper.model(), activate=False) == 1
    with pytest.raises(NeedrateError, match=r"is live; run `needrate activate"):
        live(registry)


def test_rollback_walks_back_through_what_has_been_live(registry):
    publish(registry, 2)
    registry.publish(paper.model(2), activate=False)
    registry.publish(paper.model(3))
    assert [registry.rollback(), registry.rollback()] == [2, 1]
    with pytest.raises(NeedrateError, match="nothing stored was live before"):
        registry.rollback()
    actions = [f"{change.action} {change.version}" for change in registry.history()]
    assert actions[-4:] == ["publish 4", "activate 4", "rollback 2", "rollback 1"]


def test_prune_keeps_the_newest_and_the_live_one_and_never_reuses_a_number(registry):
    publish(registry, 4)
    registry.activate(1)
    assert registry.prune(keep=1) == [2, 3]
    assert [registry.rollback(), registry.rollback()] == [4, 1]
    assert registry.publish(paper.model(1)) == 5


def test_a_rollback_after_pruning_always_changes_the_version(registry):
    publish(registry, 2)
    registry.activate(1)
    registry.publish(paper.model(2), activate=False)
    registry.prune(keep=1)
    with pytest.raises(NeedrateError, match="nothing stored"):
        registry.rollback()


def test_publishers_that_race_each_get_a_version_of_their_own(registry):
    with ThreadPoolExecutor(8) as pool:
        numbers = list(pool.map(lambda n: registry.publish(paper.model(n)), range(24)))
    assert sorted(numbers) == list(range(1, 25))
    assert [registry.load(registry.find(n)).digest for n in numbers] == [
        paper.model(n).digest for n in range(24)
    ]
    assert registry.deployment().earlier == tuple(range(1, 24))


def test_a_wrong_version_changes_nothing(registry):
    publish(registry, 1)
    with pytest.raises(NeedrateError, match="no version 7"):
        registry.activate(7)
    assert (live(registry), len(registry.history())) == (1, 2)


@pytest.mark.parametrize("name", ["", "a:b", "a}b", "a b", "*", "a@1", "a\n", "x" * 101])
def test_a_name_cannot_reach_into_other_keys(servers, name):
    with pytest.raises(NeedrateError, match="can't name a model"):
        Registry(servers.redis, name)


def test_a_tampered_version_is_refused(registry):
    publish(registry, 1)
    registry.client.hset(registry.keys.models, 1, paper.model(5).to_json())
    with pytest.raises(NeedrateError, match="not what was published"):
        registry.load(registry.find(1))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({b'"p%d' % digit: b'"sku-%d' % digit for digit in range(10)}, "no products"),
        ({b"games": b"G", b"office": b"O"}, 'no values of "use" in common'),
    ],
)
def test_the_gate_stops_a_model_with_nothing_in_common(registry, changes, words):
    registry.publish(shop.model(30))
    content = shop.model(30).to_json()
    for old, new in changes.items():
        content = content.replace(old, new)
    with pytest.raises(Gated, match=words):
        registry.publish(Model.from_json(content, "recoded"))
    assert registry.publish(shop.model(300)) == registry.find(None).version
