import json
import math
import socket

import pytest

from support import paper
from support.pipeline import event, run

LAPTOPS = ("--rating", "rating", "--product", "Laptop", "--satisfied", "good", "--max-experts=3")


def lines(done):
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_the_stream_gives_what_predict_gives(pipeline, table):
    trained = pipeline.run("train", table, *LAPTOPS, "--publish", pipeline.name)
    assert trained.stdout == "1\n", trained.stderr
    assert pipeline.run("send", table).returncode == 0
    pipeline.start()
    streamed = lines(pipeline.run("tail", "--count", 400))
    predicted = lines(pipeline.run("predict", f"{pipeline.name}@live", table))
    assert len(predicted) == 400
    assert {e["event_id"]: e for e in streamed} == {e["event_id"]: e for e in predicted}


def test_versions_are_published_listed_rolled_back_exported_and_pruned(pipeline, tmp_path):
    name = pipeline.name
    for number in (1, 2, 3):
        paper.model(number).save(tmp_path / "model.json")
        assert pipeline.run("publish", tmp_path / "model.json", name).stdout == f"{number}\n"
    assert pipeline.run("rollback", name).stdout == f"{name}@2 is live\n"
    assert pipeline.run("activate", name, 1).stdout == f"{name}@1 is live\n"
    assert pipeline.run("prune", name, "--keep", 1).stdout == "Deleted versions: 2\n"
    listing = json.loads(pipeline.run("versions", name, "--json").stdout)
    assert [(v["version"], v["live"]) for v in listing["versions"]] == [(1, True), (3, False)]
    assert pipeline.run("versions", name).stdout.splitlines()[1].endswith("live")
    pipeline.run("export", f"{name}@3", "-o", tmp_path / "copy.json")
    assert (tmp_path / "copy.json").read_bytes() == paper.model(3).to_json()


def test_show_lists_the_strongest_expert_first(tmp_path):
    paper.model().save(tmp_path / "model.json")
    shown = run("show", tmp_path / "model.json").stdout.splitlines()
    first = shown[next(at for at, line in enumerate(shown) if "everyone" in line) + 1]
    assert first.split()[:5] == ["9", "10", "31%", "54%", "0%"]
    assert first.endswith("Age = M and CPU = A and Battery = G")


def test_evaluate_gives_the_figures_that_predictions_do(table):
    model = table.with_name("model.json")
    assert "held-back rows" in run("train", table, *LAPTOPS, "-o", model).stdout
    predictions = [answer["predictions"][0] for answer in lines(run("predict", model, table))]
    given = [line.split(",")[-1] for line in table.read_text().splitlines()[1:]]
    chances = [one["probabilities"][rating] for one, rating in zip(predictions, given, strict=True)]
    table.write_text(table.read_text() + "c-x,young,novice,games,often,tight,everyday,Superb\n")
    figures = json.loads(run("evaluate", model, table, "--json").stdout)
    assert (figures["rows"], figures["left_out"]) == (400, 1)
    assert figures["log_loss"] == pytest.approx(-sum(map(math.log, chances)) / 400, abs=1e-3)
    assert figures["recommended"] == sum(p["decision"] == "recommend" for p in predictions) / 400
    assert sum(product["rows"] for product in figures["products"].values()) == 400
    run("evaluate", model, table, "--report", table.with_name("report.html"))
    assert "<h2>Calibration</h2>" in table.with_name("report.html").read_text()


def test_predict_names_a_bad_line_and_scores_the_rest(tmp_path):
    paper.model().save(tmp_path / "model.json")
    events = b"\n".join([event(1), b"oops", b"", event(2)]).decode()
    done = run("predict", tmp_path / "model.json", "-", stdin=events)
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(answer["event_id"], answer["version"]) for answer in answers] == [
        ("1", None),
        ("2", None),
    ]
    assert done.returncode == 1
    assert "stdin:2: the event is not JSON" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "variables", "message"),
    [
        ("train rating.csv --rating Rating", {}, 'did you mean "ratings.csv"?'),
        (
            "train ratings.csv --rating Ratng -o new",
            {},
            'no column "Ratng"; did you mean "Rating"?',
        ),
        ("train ratings.csv --rating Rating -o absent/new", {}, "a folder that exists"),
        ("train ratings.csv --rating Rating -o ratings.csv", {}, "is one of the inputs"),
        ("train ratings.csv --rating Rating --product Laptop", {}, "give --satisfied"),
        ("train ratings.csv --rating Rating --recommend-at 2", {}, "less than or equal to 1"),
        ("show ratings.csv", {}, "is not a needrate model"),
        ("show absent@live", {}, 'no model named "absent"'),
        ("show absent@newest", {}, "names no version"),
        ("rollback absent", {}, 'no model named "absent"'),
        ("predict model.json other.csv", {}, "none of the model's columns"),
        ("evaluate model.json other.csv", {}, 'no column "Rating"'),
        ("evaluate model.json ratings.csv --report model.json", {}, "is one of the inputs"),
        ("train ratings.csv --rating Rating --bins 3", {}, "only with --method paper"),
        ("publish model.json a:b", {}, "can't name a model"),
        ("tail --output-topic absent", {}, 'no topic "absent"'),
        ("versions a", {"NEEDRATE_REDIS": ""}, "NEEDRATE_REDIS is not set"),
        ("versions a", {"NEEDRATE_REDIS": "{closed}"}, "not a valid URL"),
        ("send ratings.csv", {"NEEDRATE_KAFKA": "nowhere"}, "write it as host:port"),
        ("send ratings.csv", {"NEEDRATE_KAFKA": "{closed}"}, "can't reach Kafka at 127.0.0.1"),
        ("send ratings.csv", {"NEEDRATE_KAFKA": "{silent}"}, "can't reach Kafka at 127.0.0.1"),
        ("versions a", {"NEEDRATE_REDIS": "redis://{silent}"}, "can't reach Redis at 127.0.0.1"),
        (
            "train ratings.csv --rating Rating -o new --publish a",
            {"NEEDRATE_REDIS": "redis://user:hunter2@{closed}"},
            "can't reach Redis at 127.0.0.1",
        ),
    ],
)
def test_a_mistake_is_one_message_and_changes_nothing(
    servers, table, arguments, variables, message
):
    folder = table.parent
    paper.model().save(folder / "model.json")
    (folder / "other.csv").write_text("a,b\n1,2\n")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0)) as silent:
        closed.bind(("127.0.0.1", 0))
        places = {"closed": closed, "silent": silent}
        places = {name: f"127.0.0.1:{end.getsockname()[1]}" for name, end in places.items()}
        env = servers.variables() | {k: v.format(**places) for k, v in variables.items()}
        done = run(*arguments.split(), env=env, cwd=folder)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert "hunter2" not in done.stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_misspelt_variable_is_named_but_another_programs_is_not(pipeline):
    names = "NEEDRATE_INPUT_TOPIK", "NEEDRATE_KAFKA_PASWORD", "NEEDRATE_KAFKA_PORT"
    done = pipeline.run("send", "-", stdin=event(0).decode(), env=dict.fromkeys(names, "x"))
    assert done.stderr.splitlines()[:-1] == [
        "NEEDRATE_INPUT_TOPIK is ignored; did you mean NEEDRATE_INPUT_TOPIC?",
        "NEEDRATE_KAFKA_PASWORD is ignored; did you mean NEEDRATE_KAFKA_PASSWORD?",
    ]
    said = pipeline.start(
        command="dashboard", wait_for="waits", env={"NEEDRATE_TOKN": "x"}
    ).output()
    assert "NEEDRATE_TOKN is ignored; did you mean NEEDRATE_TOKEN?" in said


def test_only_predictions_have_an_avro_schema():
    done = run("schema", "--output-format=avro", "--event=feedback")
    assert (done.returncode, done.stdout) == (2, "") and "only predictions" in done.stderr
