import json

import pytest

from support import paper


def test_a_gated_model_is_stored_with_exit_status_3(pipeline, tmp_path):
    pipeline.registry.publish(paper.model())
    paper.model(satisfied=("Average", "Good")).save(path := tmp_path / "model.json")
    done = pipeline.run("publish", path, pipeline.name)
    assert (done.returncode, done.stdout) == (3, "2\n")
    assert "stored but not live, because its satisfied ratings differ" in done.stderr
    assert pipeline.run("publish", path, pipeline.name, "--force").returncode == 0
    assert pipeline.registry.find(None).version == 2


@pytest.mark.parametrize("share", ["0", "0.6", "5", "nan", "inf", "half"])
def test_a_share_out_of_range_is_refused(pipeline, share):
    done = pipeline.run("rollout", "start", pipeline.name, 2, "--share", share)
    assert (done.returncode, "0.0001 to 0.5" in done.stderr) == (2, True)


def test_status_says_when_nothing_is_being_counted(pipeline):
    pipeline.registry.publish(paper.model())
    shown = pipeline.run("rollout", "status", pipeline.name).stdout
    assert "has had no rollout" in shown
    assert "No monitor is running" in shown


def test_ratings_can_be_sent_from_a_table(pipeline, tmp_path):
    (path := tmp_path / "ratings.csv").write_text("Customer_ID;Rating\nc-1;Good\n")
    pipeline.create(pipeline.feedback, 1)
    pipeline.run("send", path, "--feedback")
    (record,) = pipeline.read(pipeline.feedback)
    assert record.key == b"c-1"
    assert json.loads(record.value) == {"customer_id": "c-1", "rating": "Good"}
