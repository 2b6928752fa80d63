import json

from support import catalogues
from support.pipeline import event, metrics


def test_a_worker_ranks_by_history_and_counts_what_it_passes_over(pipeline):
    model, profile = catalogues.model(with_history=True), {"age": 40}
    pipeline.registry.publish(model)
    histories = [{"p1": 5, "p2": 1}, {"p1": 1, "typo": 5, "gone": 2}, {}]
    values = [event(at, profile=profile, history=one) for at, one in enumerate(histories)]
    pipeline.produce(values, partition=0)
    worker = pipeline.start()
    answers = [json.loads(record.value) for record in pipeline.drained(len(values))]

    wanted = model.predict([profile] * 3, history=[histories[0], {"p1": 1}, None])
    assert [one["predictions"] for one in answers] == [one["predictions"] for one in wanted]
    ignored = [None, {"history_product": 2}, None]
    assert [one.get("ignored") for one in answers] == ignored
    shown = metrics(worker)
    assert shown["ignored_values_total history_product"] == 2
