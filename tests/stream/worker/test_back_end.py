"""A back end that has only HTTP. One worker and one monitor serve all of these tests."""

import json
import os
import subprocess
import sys
from importlib import import_module
from importlib.resources import files
from types import SimpleNamespace

import pytest

from needrate.registry.cache import Cache
from needrate.sandbox.programs import java_home
from needrate.store.customers import CustomerStore
from needrate.stream.worker.openapi import openapi
from needrate.stream.worker.worker import Worker
from needrate.stream.worker.worker_settings import WorkerSettings
from support import grocer
from support.pipeline import TOKEN, Pipeline, address, fetch, metrics, says, wait_for
from support.store import post

pytestmark = pytest.mark.xdist_group("back end")

CHECKS = "not_a_server_error status_code_conformance content_type_conformance"
CHECKS += " response_schema_conformance ignored_auth"


@pytest.fixture(scope="module")
def shop(servers, tmp_path_factory):
    with Pipeline(servers, tmp_path_factory.mktemp("shop"), partitions=1) as pipeline:
        pipeline.registry.publish(grocer.model())
        worker = pipeline.start("--remember", wait_for=None)
        # What is posted is in needrate's own shape, whatever the monitor's options say.
        mapped = "--product-field=id=key:json:id", "--customer-field=id=key:long"
        monitor = pipeline.start("--remember", *mapped, command="monitor", wait_for=None)
        says(worker, "Assigned partitions")
        says(monitor, "Remembering from")
        yield SimpleNamespace(pipeline=pipeline, worker=worker)


def generated_client(worker, folder):
    (folder / "openapi.json").write_text(fetch(worker, "/openapi.json")[1])
    generator = files("openapi_generator_cli") / "openapi-generator.jar"
    command = [java_home() / "bin/java", "-jar", generator, "generate", "-i", "openapi.json"]
    command += "-g", "python", "--package-name", "shop_client"
    command += "--additional-properties", "generateSourceCodeOnly=true"
    command += "--global-property", "apiTests=false,modelTests=false,apiDocs=false,modelDocs=false"
    subprocess.run(command, cwd=folder, check=True)
    return import_module("shop_client")


def test_a_generated_client_drives_a_shop_page(shop, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    client = generated_client(shop.worker, tmp_path)
    settings = client.Configuration(address(shop.worker), access_token=TOKEN)
    api = client.DefaultApi(client.ApiClient(settings))

    def ask(**fields):
        event = {"customer_id": "guest", "top": 4} | fields
        return api.predict(client.PredictRequest.from_dict(event)).actual_instance

    def page(**fields):
        return {shown.product: shown.why for shown in ask(slim=True, **fields).predictions}

    home = page()
    assert len(home) == 4 and not any(why.startswith("Because") for why in home.values())
    assert [shown.why[0].text for shown in ask().predictions] == list(home.values())

    product_page = {"list": "together", "anchors": ["tea1"]}
    beside = page(**product_page)
    assert [why.endswith(" with tea1") for why in beside.values()] == [True] * 4

    view = {"customer_id": "guest", "product": "jam2", "kind": "view"}
    assert api.send_feedback(client.SendFeedbackRequest.from_dict(view)).accepted == 1
    wait_for(lambda: "Because you viewed jam2" in page().values())

    sold_out, reduced, *_ = beside
    for update in (
        {"product": reduced, "price": 2},
        {"product": sold_out, "available": False},
    ):
        assert api.update_products(client.UpdateProductsRequest.from_dict(update)).accepted == 1
    wait_for(lambda: sold_out not in page(**product_page))
    assert len(page(**product_page)) == 4
    assert list(page(where={"price": {"max": 3}})) == [reduced]

    with pytest.raises(client.ApiException) as refusal:
        ask(list="similar")
    assert (refusal.value.status, refusal.value.data.error) == (400, "InvalidEvent")


def test_updates_need_the_token_and_one_bad_one_refuses_its_list(shop):
    worker, registry = shop.worker, shop.pipeline.registry
    good = {"product": "never stored", "price": 1}
    for path in "/products", "/customers":
        assert post(worker, path, good, headers={"Authorization": None})[0] == 401
    for bad, words in (
        ({"price": 1}, "it needs a `product`"),
        ({"product": "x" * 1001, "price": 1}, "it needs a `product`"),
        ({"product": "x"}, "it names no attribute"),
        ({"product": "x", "available": "perhaps"}, '"available" is "perhaps"'),
        (7, "Expected `object`"),
    ):
        status, refusal = post(worker, "/products", [good, bad])
        assert status == 400 and refusal["message"].startswith(f"event 1: {words}")
    assert not any(b"never" in sent.value for sent in shop.pipeline.read(shop.pipeline.products))

    update = {"customer_id": 12345678, "age": 35, "note": "x" * 1001}
    assert post(worker, "/customers", [update]) == (200, {"accepted": 1, "ignored": 1})
    recall = CustomerStore(registry).recall
    wait_for(lambda: recall(["12345678"])["12345678"].attributes.get("age") == 35)
    assert metrics(worker)["update_requests_total 400"] == 5
    slip = {"product": "x", "availble": False, "in_stock": False, "shelf_life": 3}
    assert post(worker, "/products", slip)[1]["misspelt"] == {"availble": "available"}


def test_the_topic_gets_a_slim_events_whole_prediction_and_a_slip_is_listed(shop):
    event = {"customer_id": "slim", "slim": True, "top": 1, "ofset": 1}
    status, answer = post(shop.worker, "/predict", event)
    assert (status, answer["ignored"]) == (200, {"ofset": 1})
    assert list(answer["predictions"][0]) == ["product", "title", "why"]
    shop.pipeline.produce([json.dumps(event).encode()], key=b"slim")

    def of_customer(records):
        return [json.loads(record.value) for record in records if record.key == b"slim"]

    for whole in of_customer(shop.pipeline.read(until=lambda read: len(of_customer(read)) == 2)):
        assert (whole["arm"], whole["ignored"]) == ("live", {"ofset": 1})
        assert whole["predictions"][0]["why"][0]["text"] == answer["predictions"][0]["why"]
    assert 'The field "ofset" is ignored; did you mean "offset"?' in shop.worker.output()


def test_every_route_is_described(shop, tmp_path):
    registry = shop.pipeline.registry
    settings = WorkerSettings(kafka=shop.pipeline.kafka, group="unused")
    worker = Worker(registry, Cache(tmp_path, registry.address, registry.name), settings, None)
    served = {
        (route.resource.canonical, route.method) for route in worker._routes().router.routes()
    }
    paths = openapi(remembers=False, has_token=False)["paths"]
    described = {(path, method.upper()) for path in paths for method in paths[path]}
    assert described == {route for route in served if route[1] != "HEAD"}
    assert (paths["/predict"]["post"]["security"], paths["/products"]["post"]["security"]) == (
        [],
        [{"token": []}],
    )


def test_schemathesis_finds_no_500_and_no_answer_outside_the_schema(shop, tmp_path):
    command = [sys.executable, "-m", "schemathesis.cli", "run"]
    command += f"{address(shop.worker)}/openapi.json", f"--header=Authorization: Bearer {TOKEN}"
    command += f"--checks={','.join(CHECKS.split())}", "--phases=fuzzing"
    command += "--max-examples=10", "--seed=1", "--generation-database=none", "--max-redirects=0"
    command += ["--suppress-health-check=all"]
    env = os.environ | {"no_proxy": "127.0.0.1"}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"Tested: {len(openapi(True, True)['paths']) - 1}" in done.stdout
