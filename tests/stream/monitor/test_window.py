from support import paper
from support.pipeline import says


def test_topics_that_a_monitor_creates_cover_its_window_and_others_are_named(pipeline):
    pipeline.registry.publish(paper.model())
    pipeline.create(pipeline.output, 1)
    monitor = pipeline.start("--window=90d", command="monitor")
    says(monitor, f'"{pipeline.output}" keeps records for less than --window')
    assert monitor.output().count("less than --window") == 1
