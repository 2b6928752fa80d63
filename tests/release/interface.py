"""Finds out what a checkout offers, by using it as a user would.

Each function yields pairs of a name and its properties. `compatibility.py` compares them.
"""

import json
import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from support.pipeline import fetch, metrics, wait_for

PROFILE = {"Age": 30, "Expertise": "expert", "Use": "games", "Travel": "rarely", "Budget": "loose"}
VISIT = json.dumps({"profile": PROFILE}).encode()
WORKER_ROUTES = {
    "/predict": VISIT,
    "/feedback": b'{"customer_id": "a visitor", "product": "never seen", "rating": "Good"}',
    "/healthz": None,
    "/readyz": None,
    "/readyz/stream": None,
    "/metrics": None,
}
DASHBOARD_ROUTES = {
    "/": None,
    "/model": None,
    "/standing": None,
    "/dashboard.js": None,
    "/answer": b"of:Use=games",
}

SAMPLES = Path(__file__).parents[1] / "samples"
ROWS = 300
JSON_TYPES = ["array", "boolean", "integer", "null", "number", "object", "string"]


def interface_of(checkout, pipeline):
    pipeline.env |= checkout.env
    return {
        **json.loads(checkout.python(Path(__file__).with_name("introspect.py"))),
        **dict(variables(checkout)),
        **dict(event_fields(checkout)),
        **dict(running_system(pipeline)),
    }


def variables(checkout):
    """From the manual, which test_manual.py holds to the code."""
    page = (checkout.folder / "docs/settings.md").read_text()
    for name in sorted(set(re.findall(r"NEEDRATE_\w+", page))):
        yield f"variable {name}", {}


def event_fields(checkout):
    for kind in ("profile", "prediction", "feedback", "purchase"):
        schema = json.loads(checkout.needrate("schema", "--event", kind))
        yield from _fields(f"event {kind}", schema, schema["$defs"], is_input=kind != "prediction")


def _fields(path, schema, definitions, is_input):
    forms = list(_forms(schema, definitions))
    types = sorted({name for form in forms for name in _types(form)})
    facts, inner = {"accepts" if is_input else "gives": types}, {}
    for form in forms:
        if "enum" in form:
            facts["has"] = form["enum"]
        if "properties" in form:
            facts["requires" if is_input else "has"] = form.get("required", [])
            inner |= {f"{path}.{name}": field for name, field in form["properties"].items()}
        if "items" in form:
            inner[f"{path}[]"] = form["items"]
        if is_input and (limit := form.get("maximum", form.get("maxItems"))):
            facts["between"] = [form.get("minimum"), limit]
    yield path, facts
    for name, field in inner.items():
        yield from _fields(name, field, definitions, is_input)


def _forms(schema, definitions):
    """A schema's alternatives. The names of its definitions are no part of the interface."""
    if "$ref" in schema:
        yield from _forms(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    elif "anyOf" in schema:
        for alternative in schema["anyOf"]:
            yield from _forms(alternative, definitions)
    else:
        yield schema


def _types(form):
    if "type" in form:
        return [form["type"]]
    return ["string"] if "enum" in form else JSON_TYPES


def running_system(pipeline):
    """A rollout with enough traffic that every metric has a sample, and every figure a value."""

    def needrate(*arguments):
        done = pipeline.run(*arguments, cwd=pipeline.folder)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def status():
        return json.loads(needrate("rollout", "status", name, "--json"))

    name, customer = pipeline.name, "--field=customer_id=Customer"
    (pipeline.folder / "table.csv").write_text(needrate("sample", "--rows", ROWS))
    needrate("publish", SAMPLES / "model-1-fitted.json", name)
    needrate("publish", SAMPLES / "model-1-paper.json", name, "--no-activate")
    needrate("rollout", "start", name, 2, "--shadow")
    for topic in (pipeline.output, pipeline.feedback):
        pipeline.create(topic, 4)
    dashboard = pipeline.start(command="dashboard", wait_for=None)
    pipeline.start(command="monitor", wait_for=None)
    worker = pipeline.start()
    needrate("send", "table.csv", customer)
    pipeline.produce([b"not JSON", b"{}", b'{"profile": {"Use": "never seen"}}'])
    prediction = pipeline.drained(ROWS + 3)[0]
    needrate("send", "table.csv", "--feedback", customer, "--field=product=Laptop")

    for server, child, routes in (
        ("worker", worker, WORKER_ROUTES),
        ("dashboard", dashboard, DASHBOARD_ROUTES),
    ):
        for path, body in routes.items():
            method = "POST" if body else "GET"
            yield f"route {server} {method} {path}", {"status": fetch(child, path, body)[0]}
    for what, body in ("an event", VISIT), ("a list", b"[%s]" % VISIT), ("a bad event", b"{}"):
        code, answer = fetch(worker, "/predict", body)
        yield f"route worker POST /predict, {what}", {"status": code}
        yield from _keys(f"answer to {what}", json.loads(answer))

    accepted = fetch(worker, "/feedback", WORKER_ROUTES["/feedback"])[1]
    yield from _keys("answer to feedback", json.loads(accepted))

    wait_for(lambda: any(sample.startswith("lag ") for sample in metrics(worker)))
    yield from _metrics(fetch(worker, "/metrics")[1])

    for what, record in (
        ("prediction", prediction),
        ("dead letter", pipeline.read(pipeline.dead_letters)[0]),
    ):
        yield f"headers of a {what}", {"has": sorted(dict(record.headers))}

    for command, printed in {
        "evaluate": json.loads(needrate("evaluate", f"{name}@live", "table.csv", "--json")),
        "versions": json.loads(needrate("versions", name, "--json")),
        "rollout status": wait_for(lambda: (now := status())["rollout"]["interval"] and now),
    }.items():
        yield from _keys(f"output of {command} --json", printed)


def _metrics(exposition):
    for family in text_string_to_metric_families(exposition):
        if family.name.startswith("needrate_process_"):  # Only Linux has these.
            continue
        name = family.name + "_total" * (family.type == "counter")
        pairs = {pair for sample in family.samples for pair in sample.labels.items()}
        yield f"metric {name}", {"kind": family.type, "has": sorted(dict(pairs))}
        for label in ("cause", "server", "status"):
            if values := sorted(value for key, value in pairs if key == label):
                yield f"metric {name}{{{label}}}", {"has": values}


def _keys(path, value):
    if isinstance(value, list) and value:
        yield from _keys(f"{path}[]", value[0])
    elif isinstance(value, dict):
        yield path, {"has": list(value)}
        for key, inner in value.items():
            if key in ("products", "probabilities", "drift"):  # Their keys come from the data.
                yield from _keys(f"{path}.{key}", list(inner.values()))
            else:
                yield from _keys(f"{path}.{key}", inner)
