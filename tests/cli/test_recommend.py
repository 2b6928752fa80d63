import csv
import io
import json
import os
import signal
from collections import defaultdict
from pathlib import Path

import pytest
from msgspec.structs import replace

from needrate.common.errors import NeedrateError
from needrate.common.files import whole_file
from needrate.events.logins import Login
from needrate.events.placements import Placements
from needrate.models import Model
from needrate.recommend.query import Options
from needrate.store.completeness import Completeness, StoreLost
from needrate.store.customer_keys import digest_of
from needrate.store.customers import CustomerStore
from needrate.store.facts import Fact, Tombstone
from needrate.store.forked_map import forked_map
from needrate.store.mailing import COLUMNS, Mailing
from needrate.store.products import ProductStore
from needrate.store.records import encode
from needrate.store.roster import Share, Unmailed, stored_digests
from needrate.stream.kafka.producer import now_ms
from needrate.tables.reader import read_table
from needrate.tables.row_writer import RowWriter
from support import grocer, shop
from support.pipeline import run
from support.store import everything, post

HOUR = 3_600_000
CUSTOMERS = [f"c{number}" for number in range(300)]
PLACEMENTS = """
[weekly]
top = 2
rules.pin = [{product = "tea1", at = 1}, {product = "soap2", at = 1}]
[over]
until = 2020-01-01
"""


def did(kind, product, hours_ago=5000):
    """So long ago that a few more seconds move no list."""
    return Fact(now_ms() - hours_ago * HOUR, hours_ago, kind, product, None, 7)


def filled(registry, model, customers=CUSTOMERS):
    registry.publish(model)
    ids, store = model.catalogue.ids, CustomerStore(registry)
    store.add({name: [did("purchase", ids[at % len(ids)])] for at, name in enumerate(customers)})
    Completeness(registry).note_loaded("ratings")
    return store


def mailing(registry, had=(), forgotten=(), **request):
    writer = RowWriter(".jsonl", COLUMNS)
    return Mailing(registry, writer, {"top": 2} | request, Options(), dict(had), dict(forgotten))


def lists_in(path):
    lists = defaultdict(list)
    for row in read_table(path).to_dicts():
        lists[row["customer"]].append((int(row["rank"]), row["product"], row["why"]))
    return lists


def test_every_customer_gets_the_list_that_predict_gives_and_no_visit_is_counted(pipeline):
    registry, folder = pipeline.registry, pipeline.folder
    store = filled(registry, grocer.model(), [*CUSTOMERS, "gone"])
    views = [did("view", "jam1"), did("view", "jam2", 4990)]
    store.add({"cookie": views[:1], "=back": views})
    store.add({name: [did("purchase", "rice3")] for name in ("phone", "shared")})
    for customer, cookie in ("c7", "phone"), ("c8", "shared"), ("c9", "shared"):
        store.link(Login(customer=customer, cookie=cookie, time=now_ms(), offset=0), 7)
    store.merge(["shared"])
    store.forget("gone", now_ms())
    ProductStore(registry).add({"tea1": [Fact(now_ms(), 0, "attribute", "available", False, 7)]})
    registry.placements.store(Placements.parse(PLACEMENTS, "rules"))
    candidate = registry.publish(grocer.model(returns=True), activate=False)
    assert pipeline.run("rollout", "start", pipeline.name, candidate, "--share=50%").returncode == 0

    def held():
        values = everything(registry.client, f"*{pipeline.name}*")
        return values, [registry.client.pexpiretime(key) for key in sorted(values)]

    before, command = held(), ("recommend", pipeline.name, "--top=3")
    done = pipeline.run(*command, "--all", "-o", folder / "all.csv", "--processes=2")
    assert "lists of 301 customers" in done.stderr and "Left out 1: forgotten" in done.stderr
    assert "Left out 1: a cookie" in done.stderr
    for part, name in ("1/2", "1.jsonl"), ("2/2", "2.parquet"):
        pipeline.run(*command, "--all", "-o", folder / name, "--part", part)
    few = pipeline.run(*command[:2], "c7", "=back", "c7", "--placement=weekly").stdout
    refused = pipeline.run(*command, "c7", "cookie", "gone", "-o", folder / "few.csv")
    assert held() == before
    assert not any(map(pipeline.partitions, [pipeline.output, f"needrate.{pipeline.name}.ledger"]))

    worker, mailed = pipeline.start("--remember"), [*CUSTOMERS, "=back"]
    answers = post(worker, "/predict", [{"customer_id": name, "top": 3} for name in mailed])[1]
    served = {
        answer["customer_id"]: [
            (rank, shown["product"], shown["why"][0]["text"])
            for rank, shown in enumerate(answer["predictions"], 1)
        ]
        for answer in answers
    }
    assert {answer["arm"] for answer in answers} == {"control", "candidate"}
    assert lists_in(folder / "all.csv") == served
    assert "tea1" not in {product for listed in served.values() for _, product, _ in listed}
    first, second = lists_in(folder / "1.jsonl"), lists_in(folder / "2.parquet")
    assert first | second == served and 100 < len(first) == len(served) - len(second) < 200
    header, *rows = csv.reader(io.StringIO(few))
    assert header == list(COLUMNS) and [row[0] for row in rows] == ["c7"] * 2 + ["'=back"] * 2
    assert rows[0] == ["c7", "1", "soap2", "", "Featured by the shop"]
    assert '"cookie" (not stored' in refused.stderr and '"gone" (forgotten)' in refused.stderr
    assert refused.returncode == 1 and not list(folder.glob("*few*"))


def test_without_choices_a_list_has_no_why_and_odd_records_are_counted(registry):
    store = filled(registry, shop.model(5), ["new", "old", "torn", "restored"])
    registry.client.set(store._key("old"), encode(replace(store.record("old"), customer_id="")))
    registry.client.set(store._key("torn"), b"\xc1")
    names = {digest_of(name): name for name in ("new", "old", "torn", "restored")}
    made = mailing(registry, forgotten={digest_of("restored"): Tombstone(now_ms())})
    chunk = made.lists(list(names))
    rows = list(map(json.loads, chunk.content.splitlines()))
    assert [(row["customer"], row["rank"], row["why"]) for row in rows] == [
        ("new", 1, ""),
        ("new", 2, ""),
    ]
    assert {names[digest]: cause for digest, cause in chunk.unmailed.items()} == {
        "old": Unmailed.NAMELESS,
        "torn": Unmailed.DAMAGED,
        "restored": Unmailed.FORGOTTEN,
    }
    assert made.lists(list(names), names).mailed == 2


def test_without_choices_why_is_the_first_because(registry):
    model = Model.load(Path(__file__).parents[1] / "samples/model-2-history.json")
    product, rating = model.catalogue.ids[0], model.document.ratings.labels[-1]
    filled(registry, model, []).add({"c": [Fact(1, 1, "rating", product, rating, 7)]})
    rows = map(json.loads, mailing(registry).lists([digest_of("c")]).content.splitlines())
    (answer,) = model.predict([{}], history={product: rating}, top=2)
    expected = [(shown["product"], shown["because"][0]["text"]) for shown in answer["predictions"]]
    assert [(row["product"], row["why"]) for row in rows] == expected != []


def test_a_store_that_is_empty_or_lost_is_refused_even_half_way(registry):
    registry.publish(shop.model(5))
    with pytest.raises(NeedrateError, match="is empty; fill it"):
        mailing(registry)
    store = filled(registry, shop.model(5), ["c"])
    with pytest.raises(StoreLost, match="--customer-table"):
        mailing(registry, had={"customers": 5})
    under_way = mailing(registry)
    registry.client.delete(registry.keys.state, store._key("c"))
    with pytest.raises(StoreLost):
        under_way.lists([digest_of("c")])


def test_a_placement_that_is_unknown_or_over_is_refused(registry):
    filled(registry, shop.model(5), ["c"])
    registry.placements.store(Placements.parse(PLACEMENTS, "rules"))
    for name, message in ("weakly", '^--placement .* mean "weekly"'), ("over", "outside the dates"):
        with pytest.raises(NeedrateError, match=message):
            mailing(registry, placement=name)


def test_a_key_that_scan_repeats_counts_once_and_a_new_server_is_an_error(registry, monkeypatch):
    CustomerStore(registry).add({name: [did("purchase", "tea1")] for name in "abc"})
    scan = registry.client.scan_iter
    monkeypatch.setattr(registry.client, "scan_iter", lambda *given: [*scan(*given)] * 2)
    with stored_digests(registry, Share()) as (total, digests):
        assert (total, list(digests)) == (3, sorted(map(digest_of, "abc")))
    monkeypatch.setattr(registry.client, "info", lambda _: {"run_id": os.urandom(8)})
    with pytest.raises(NeedrateError, match="failed over"), stored_digests(registry, Share()):
        pass


def test_a_process_that_dies_leaves_the_earlier_file_as_it_was(tmp_path):
    def work(number):
        return b"row\n" if number < 3 else os.kill(os.getpid(), signal.SIGKILL)

    (path := tmp_path / "lists.csv").write_text("earlier")
    with pytest.raises(NeedrateError, match="was killed"), whole_file(path) as file:
        RowWriter(".csv", COLUMNS).write(file, forked_map(work, range(9), 2))
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either some customers"),
        (["--all"], "needs a file"),
        (["c", "--part=1/2"], "only with --all"),
        (["--all", "-o=x.csv", "--part=0/2"], "write it as 2/8"),
        (["--all", "-o", "lists.xlsx"], "use .csv, .jsonl or .parquet"),
    ],
)
def test_wrong_options_are_refused(arguments, message):
    done = run("recommend", "shop", *arguments)
    assert done.returncode and message in done.stderr
