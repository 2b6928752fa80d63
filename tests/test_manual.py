import json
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
from needrate.stream.kafka.kafka_settings import Kafka
from needrate.stream.monitor.earnings import read_earnings
from needrate.stream.schemas.client import SchemaRegistry
from needrate.stream.worker.metrics import Metrics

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


# A reader leaves `needrate up` running in one terminal, and stops it when the page says so.
READER = """
stop() { [ -z "$UP" ] || { kill -INT $UP; wait $UP; }; UP=; }
needrate() {
    [ "$1" = up ] || { command needrate "$@"; return; }
    stop; : > up.log
    $(type -P needrate) "$@" $PORTS >> up.log 2>&1 &
    UP=$! PORTS=
    until grep -q " is up" up.log; do
        kill -0 $UP || { cat up.log; return 1; }
        command sleep 0.1
    done
    grep ^curl up.log | sh
}
PORTS="--http-port=0 --dashboard-port=0"
"""


def commands(page):
    return "".join(block for block in blocks(page, "sh") if not block.startswith(("make ", "pip ")))


def run_commands(script, folder, env=()):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    with (folder / "output").open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-ec", READER + script],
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


def test_the_page_on_training_runs(tmp_path):
    output = run_commands(commands("docs/training.md").replace("6000", "400"), tmp_path)
    assert "Each expert is a rule" in output
    assert re.fullmatch(r"The \w+ \w+\n", run_python("docs/training.md", tmp_path))


GUIDES = re.findall(r"docs/guides/[\w-]+\.md", (ROOT / "README.md").read_text())
# A reader's pause is a guess at the monitor's delay, so the test waits for the monitor instead.
SETTLE = """
sleep() {
    python -c "from support.shop_folder import settle; settle('shop')"
}
"""


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_readme_and_then_the_guides_run_as_they_say(pipeline, servers, tmp_path):
    assert {ROOT / page for page in GUIDES} == set(ROOT.glob("docs/guides/*"))
    topics = " ".join(f"{name}={text}" for name, text in pipeline.env.items() if "TOPIC" in name)
    own = f"NEEDRATE_KAFKA={servers.kafka} NEEDRATE_REDIS={servers.redis} {topics}"
    script = "".join(f"echo '=== {page}'\n{commands(page)}" for page in ["README.md", *GUIDES])
    script, moves = re.subn(
        r"(needrate backup .*\n)export NEEDRATE_KAFKA=.*",
        rf"stop; unset ${{!NEEDRATE_@}}\n\1export {own}",
        script,
    )
    output = run_commands(f"{SETTLE}{script}stop", tmp_path, {"PYTHONPATH": str(ROOT / "tests")})
    readme, home, product, rules, email, test, running = output.split("=== ")[1:]

    def lists(text):
        answers = re.findall(r'\{"event_id".*?"predictions":\[.*?\]\}', text)
        return [json.loads(answer)["predictions"] for answer in answers]

    (shown,) = json.loads(blocks("README.md", "json")[0])["predictions"]
    assert [(one.keys(), one["why"]) for one in lists(readme)[-1]] == [(shown.keys(), shown["why"])]
    known, new, viewed, *rows = lists(home)
    assert "bought" in known[0]["why"] and "Because" not in new[0]["why"] and all(rows)
    assert viewed[0]["why"] == "Because you viewed Teapot"
    similar, together, cheaper = lists(product)
    assert similar[0]["why"] == "Similar to Kenyan Beans" and "with" in together[0]["why"]
    assert [one["product"] for one in cheaper] == ["colombian-beans"]
    basket, campaign = lists(rules)
    assert basket[0]["why"] == "Featured by the shop" and "descaler" not in str(campaign)
    assert "customer,rank,product,title,why" in email and "c0-8,4," in email
    assert "against bestsellers is running" in test and "gives bestsellers to a share of 5%" in test
    assert moves == 1 and "order o-1" in running and '"cookie-1"' in running
    moved = Registry(servers.redis, "coffee")
    assert moved.deployment().holdout and moved.placements.state()
    assert read_earnings(moved, days=2).shop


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
    "page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]), ids=lambda p: p.name
)
def test_every_link_leads_to_a_page_and_heading(page):
    for target, heading in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if heading:
            titles = re.findall("^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
            assert heading in anchors, (target, heading)
