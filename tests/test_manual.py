import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import click
import pytest

from needrate.cli import needrate
from needrate.models import Model
from needrate.registry.registry import Registry
from needrate.sandbox.processes import free_port
from needrate.stream.kafka.kafka_settings import Kafka
from needrate.stream.schemas.client import SchemaRegistry
from needrate.stream.worker.metrics import Metrics
from support.pipeline import run

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_example_worked_by_hand_is_what_the_scorer_gives():
    model = Model.from_json(blocks("docs/method.md", "json")[0].encode(), "method.md")
    (got,) = model.predict([{"Use": "games", "Age": 25, "Travel": "often"}])[0]["predictions"]
    page = (ROOT / "docs/method.md").read_text()
    assert "| probability | {Poor} | {Good} |".format(**got["probabilities"]) in page
    assert " and ".join("{weight} for expert {expert}".format(**r) for r in got["reasons"]) in page


def test_the_personal_prediction_worked_by_hand_is_what_the_scorer_gives():
    model = Model.from_json(blocks("docs/history.md", "json")[0].encode(), "history.md")
    (got,) = model.predict([{}], history={"alibi": 3, "kiss": 1})[0]["predictions"]
    page = (ROOT / "docs/history.md").read_text().replace("\N{MINUS SIGN}", "-")
    table = page.partition("| text | from | effect |")[2].split("\n\n")[0]
    *effects, (_, total) = re.findall(r"^\| (.*) \| .* \| (-?[\d.]+) \|$", table, re.MULTILINE)
    effects = [(text, float(effect)) for text, effect in effects]
    assert effects == [(cause["text"], cause["effect"]) for cause in got["because"]]
    assert float(total) == got["expected"] == pytest.approx(sum(one for _, one in effects))
    assert "| probability | {} | {} | {} |".format(*got["probabilities"].values()) in page
    assert f"`ignorance` is {got['ignorance']}." in page


def rows_under(page, heading):
    text = (ROOT / page).read_text().replace("\N{MINUS SIGN}", "-")
    lines = text.partition(heading)[2].split("\n\n")[0].splitlines()[2:]
    return [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines]


def test_the_list_worked_by_hand_is_what_the_scorer_gives():
    model = Model.from_json(blocks("docs/choices.md", "json")[0].encode(), "choices.md")
    activity = [{"product": "beans", "kind": "purchase"}, "grinder"]
    listed = model.predict([{}], activity=activity)[0]["predictions"]
    rows = rows_under("docs/choices.md", "| logit | interest | score |")
    assert [(row[0], float(row[-2]), float(row[-1])) for row in rows] == [
        (got["product"], round(got["interest"], 4), round(got["score"], 4)) for got in listed
    ]
    *effects, (_, _, total) = rows_under("docs/choices.md", "| text | from | effect |")
    assert [(text, float(effect)) for text, _, effect in effects] == [
        (cause["text"], cause["effect"]) for cause in listed[1]["why"]
    ]
    assert float(total) == round(listed[1]["score"], 4)


def run_commands(page, folder, env=()):
    """All but those that set the scene, which the tests do in their own way."""
    scene = ("make ", "pip ", "needrate sandbox")
    script = "".join(block for block in blocks(page, "sh") if not block.startswith(scene))
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    with (folder / "output").open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-exc", script.replace("8080", str(free_port()))],
            cwd=folder,
            env=os.environ | dict(env) | {"PATH": path, "no_proxy": "127.0.0.1"},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        assert shell.wait() == 0, (folder / "output").read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    return (folder / "output").read_text()


def run_python(page, folder):
    command = [sys.executable, "-c", "".join(blocks(page, "python"))]
    return subprocess.check_output(command, cwd=folder, text=True)


def test_the_readme_runs(tmp_path):
    run_commands("README.md", tmp_path)
    # Trained figures may differ between machines, so the lists need only be alike.
    for listing in run_python("README.md", tmp_path), blocks("README.md", "text")[0]:
        products = re.findall(r"^\w.*: (\S+)\n((?:  .*\n)+)", listing, re.MULTILINE)
        assert len(products) == 2
        for score, why in products:
            effects = [float(line.split()[0]) for line in why.splitlines()]
            assert sum(effects) == pytest.approx(float(score), abs=0.03)
            assert re.match(r"  \+\S+  (Because you bought [EI]|You bought this before)", why)


def test_the_python_on_training_runs(tmp_path):
    run("sample", "--rows=400", f"--shop={tmp_path / 'shop'}")
    assert re.fullmatch(r"The \w+ \w+\n", run_python("docs/training.md", tmp_path))


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_tutorial_runs_to_a_promotion(pipeline, servers, tmp_path):
    env = pipeline.env | {"NEEDRATE_PRODUCT_TOPIC": "product-updates"}
    output = run_commands("docs/tutorial.md", tmp_path, env)
    assert '"customer_id":"c0-7","model":"books"' in output and "you rated" in output
    assert '"why":[{"cause":"activity","text":"Because you ' in output
    deployment = Registry(servers.redis, "books").deployment()
    assert (deployment.live.version, deployment.rollout.state) == (2, "promoted")


def test_every_variable_and_metric_is_in_the_manual():
    commands = [needrate.get_command(None, name) for name in needrate.list_commands(None)]
    options = [
        one for command in commands for one in command.params if isinstance(one, click.Option)
    ]
    variables = {option.envvar for option in options if option.envvar} | {"NEEDRATE_TOKEN"}
    for kind in Kafka, SchemaRegistry:
        names = kind.model_fields.keys() - {"servers", "schemas", "url", "reads_keys", "own_paths"}
        variables |= {kind.PREFIX, *(f"{kind.PREFIX}_{name.upper()}" for name in names)}
    listed = set(re.findall(r"NEEDRATE_\w+", (ROOT / "docs/settings.md").read_text()))
    assert listed == variables | {"NEEDRATE_REDIS"}

    exposition = Metrics().health.exposition().decode()
    exposed = re.findall(r"TYPE needrate_(?!process_)(\w+)", exposition)
    alerts = re.findall(r"alert: (\w+)", (ROOT / "deploy/alerts.yml").read_text())
    page = (ROOT / "docs/alerts.md").read_text()
    assert [name for name in [*exposed, *alerts] if f"`{name}" not in page] == []


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_every_link_leads_to_a_page_and_heading(page):
    for target, heading in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if heading:
            titles = re.findall("^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
            assert heading in anchors, (target, heading)
