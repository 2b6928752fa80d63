import pytest

from needrate.models import Model
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.evaluation.cases import Cases
from support import books
from support.books import EARLIER, LATER
from support.scoring import scored

WITHOUT_HISTORY = {"history": None}


@pytest.mark.parametrize("top", [1, 10])
@pytest.mark.parametrize(
    "changes",
    [{}, WITHOUT_HISTORY, WITHOUT_HISTORY | {"method": "paper"}],
    ids=["history", "experts alone, with many ties", "paper"],
)
def test_the_lists_that_are_evaluated_are_those_that_are_served(changes, top):
    model, rows = Model(books.model().document.model_copy(update=changes)), LATER[:60]
    customers = books.TABLES["customers"]
    cases = Cases.of(model, Tables(books.table(rows), customers=customers), books.table(EARLIER))
    evaluated = [[model.catalogue.ids[at] for at in listed] for listed in cases.lists(model, top)]

    profiles = {row["customer"]: row for row in customers.to_dicts()}
    histories = books.histories(EARLIER)
    events = [
        {"profile": profiles[name], "history": histories.get(name), "top": top}
        for name in (row["customer"] for row in rows)
    ]
    served = [
        [prediction["product"] for prediction in answer["predictions"]]
        for answer in scored(*events, model=model)
    ]
    assert evaluated == served
    assert {len(listed) for listed in served} == {top}
