import json
import signal
import socket
import subprocess
from pathlib import Path

import pytest
import redis as redis_client

from benchmarks.kills import NAME, ROLES, VICTIMS, RunningShop
from needrate.common.errors import NeedrateError
from needrate.registry.registry import Registry
from needrate.sandbox import coffee_shop
from needrate.sandbox.ports import is_free
from needrate.sandbox.servers import RedisServer
from needrate.sandbox.shop_folder import KAFKA, REDIS, ShopFolder, Training
from needrate.sandbox.shop_tables import copy_tables
from needrate.stream.monitor.customer_data import customer_data
from needrate.tables.writer import write_table
from support.pipeline import run, says, wait_for
from support.store import stored

SAMPLE = Path(__file__).parents[1] / "samples/backup-1.zip"


@pytest.mark.servers
def test_a_shop_loses_nothing_through_kills_retrains_at_night_and_is_backed_up_whole(tmp_path):
    orders = coffee_shop.orders(400, seed=0)
    write_table(table := tmp_path / "orders.csv", list(orders.columns), orders.to_dicts())
    ports = "--http-port=0", "--dashboard-port=0"
    shop = RunningShop(data := tmp_path / "my shop", str(table), *ROLES, *ports)
    try:
        shop.wait_until_up()
        table.unlink()
        env, ports = (data / "env").read_text(), shop.folder.settings.ports
        assert (data / "env").stat().st_mode & 0o077 == data.stat().st_mode & 0o077 == 0
        with pytest.raises(redis_client.AuthenticationError):
            redis_client.Redis(port=ports["redis"]).ping()
        second = run("up", NAME, "--data", data)
        assert second.returncode == 1 and "another needrate is running" in second.stderr

        shop.folder.settings.retrained -= 86_400  # So that the next start finds a night missed.
        shop.folder.save()
        for victim in reversed(VICTIMS):
            shop.post("/feedback", {"customer_id": "new", "product": "teapot", "order": victim})
            wait_for(lambda victim=victim: shop.kill(victim))
        shop.wait_until_up()
        says(shop.up, "The nightly retraining is done: Too few new")
        shop.post("/feedback", {"customer_id": "new", "product": "honey", "order": "last"})
        done = run("backup", backup := tmp_path / "shop.zip", "--data", data)
        assert done.returncode == 0, done.stderr
        purchases = customer_data(shop.registry, "new").purchases
        assert [entry.order for entry in purchases] == [*reversed(VICTIMS), "last"]
        assert (data / "env").read_text() == env and backup.stat().st_mode & 0o077 == 0

        with RedisServer(tmp_path / "redis") as redis:
            moves = [
                run("restore", backup, "--data", tmp_path / name, env={REDIS: redis.url})
                for name in "ab"
            ]
            assert [move.returncode for move in moves] == [0, 1] and "already" in moves[1].stderr
            assert stored(Registry(redis.url, NAME)) == stored(shop.registry)
        copy, original = ShopFolder.open(tmp_path / "a").settings, shop.folder.settings
        assert copy.password != original.password
        assert copy.variables["NEEDRATE_TOKEN"] == original.variables["NEEDRATE_TOKEN"]
        collected = b"".join(map(Path.read_bytes, tmp_path.glob("a/collected/purchases-*")))
        assert collected.count(b"\n") == len(purchases)
    finally:
        status = shop.up.stop(signal.SIGINT)
    assert status == 0 and all(map(is_free, ports.values()))

    with socket.create_server(("127.0.0.1", ports["api"])):
        assert "stop that, or give --http-port" in run("up", NAME, "--data", data).stderr


@pytest.mark.servers
def test_a_start_that_fails_changes_nothing_and_new_tables_are_used_whole_or_not_at_all(tmp_path):
    def tables(products, title):
        rows = [{"sku": sku, "title": f"{title} {sku}"} for sku in products]
        write_table(path := tmp_path / f"{title}.csv", ["sku", "title"], rows)
        return str(table), f"--product-table={path}", *ROLES

    def live_titles():
        return shop.registry.load(shop.registry.find(None)).document.products.titles

    orders = coffee_shop.orders(400, seed=0)
    write_table(table := tmp_path / "orders.csv", list(orders.columns), orders.to_dicts())
    products, ports = sorted(set(orders.columns["sku"])), ("--http-port=0", "--dashboard-port=0")
    shop = RunningShop(data := tmp_path / "shop", *tables(products, "Old"), *ports)
    try:
        wait_for((data / "env").exists)
        port = ShopFolder.open(data).settings.ports["api"]  # On which nothing listens yet.
        rival = run("up", NAME, table, *ROLES, "--data", tmp_path / "rival", f"--http-port={port}")
        assert rival.returncode == 1 and f"another program has the port {port}" in rival.stderr
        shop.wait_until_up()
        shop.up.stop(signal.SIGINT)
        env = (data / "env").read_text()
        failed = run("up", NAME, "--data", data, "--http-port=0", env={"NEEDRATE_WINDOW": "pear"})
        assert failed.returncode == 1 and "needrate: monitor failed" in failed.stderr
        assert (data / "env").read_text() == env and " is up." not in failed.stdout

        shop.start(*(cut_short := tables(products[:5], "New")))
        shop.wait_until_up()
        assert "@1 is live again" in shop.up.output() and "not in use" in shop.up.output()
        assert "Old teapot" in live_titles()
        shop.up.stop(signal.SIGINT)

        shop.start(*cut_short, "--force")
        wait_for(lambda: ShopFolder.open(data).settings.pending)
        shop.up.stop(signal.SIGKILL)
        (tmp_path / "New.csv").unlink()
        shop.start("--force")
        shop.wait_until_up()
        assert f"New {products[0]}" in live_titles() and "not in use" not in shop.up.output()
    finally:
        shop.up.stop(signal.SIGINT)

    refused = run("backup", table, "--data", data)
    assert "is no backup" in refused.stderr and table.read_text().startswith("order,")
    with socket.create_server(("127.0.0.1", shop.folder.settings.ports["redis"])):
        assert "another program has" in run("backup", tmp_path / "b.zip", "--data", data).stderr


@pytest.mark.servers
def test_a_backup_of_format_1_opens(tmp_path):
    with RedisServer(tmp_path / "redis") as redis:
        done = run("restore", SAMPLE, "--data", tmp_path / "shop", env={REDIS: redis.url})
        assert done.returncode == 0, done.stderr
        registry, folder = Registry(redis.url, NAME), ShopFolder.open(tmp_path / "shop")
        assert "teapot" in registry.load(registry.find(None)).catalogue.ids
        assert b"honey" in stored(registry)[1]
        assert (folder.path / folder.settings.trained.tables[0]).read_text().startswith("order,")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("up shop --data new", "give a TABLE"),
        ("up shop orders.csv --data new", "up shop orders.csv --data new --product sku --order"),
        ("up shop orders.csv --data . --product sku --order order", "has other files in it"),
        ("up shop --data new --product sku", "need a TABLE"),
        ("backup a.zip --data new", "holds no shop"),
        ("restore orders.csv --data new", "is no whole backup"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_made(tmp_path, arguments, message):
    (tmp_path / "orders.csv").write_text("sku,order\nmug,1\n")
    done = run(*arguments.split(), cwd=tmp_path)
    assert done.returncode and message in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["orders.csv"]


def test_variables_are_remembered_and_a_shops_own_are_not_taken_for_other_servers(tmp_path):
    folder = ShopFolder.open_or_new(tmp_path, "shop")
    folder.take_ports({})
    folder.take_variables({"NEEDRATE_CURRENCY": "$ '", "NEEDRATE_EXPLORE": "5%", "HOME": "/"})
    folder.settings.trained = Training([], {}, [])
    folder.save()
    script = f". {tmp_path}/env; python3 -c 'import json, os; print(json.dumps({{**os.environ}}))'"
    sourced = json.loads(subprocess.check_output(["sh", "-c", script]))
    again = ShopFolder.open(tmp_path)
    again.take_variables(sourced | {"NEEDRATE_EXPLORE": ""})
    assert again.has_own(KAFKA) and again.has_own(REDIS)
    assert folder.variables().items() - again.variables().items() == {("NEEDRATE_EXPLORE", "5%")}
    with pytest.raises(NeedrateError, match="has servers of its own"):
        again.take_variables({REDIS: "redis://elsewhere"})
    with pytest.raises(NeedrateError, match="another shop's `env`"):
        ShopFolder.open_or_new(tmp_path / "other", "other").take_variables(sourced)


def test_only_other_tables_or_options_call_for_training_again(tmp_path):
    def copied(content, *options):
        (tmp_path / "views.csv").write_text(content)
        return copy_tables(folder, Training(["views.csv"], {}, list(options), str(tmp_path)))

    folder = ShopFolder.open_or_new(tmp_path / "shop", "shop")
    assert copied("a") == (first := copied("a")) not in (copied("b"), copied("a", "--time=t"))
    assert first.tables[0].endswith("/views.csv")
