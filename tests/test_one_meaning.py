"""Tags, ids and flags mean the same wherever they come from."""

import json
from functools import cache

import pandas as pd
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from needrate.cli.event_files import read_events
from needrate.events.decoding.mapping import FieldMapping
from needrate.events.interactions import Interaction
from needrate.events.types import ProfileEvent
from needrate.loop.table_builder import TableBuilder
from needrate.models.features import Featurizer
from needrate.tables.reader import read_table
from needrate.tables.table import Table
from needrate.tables.writer import write_table
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.evaluation.cases import Cases
from needrate.trainer.settings import Settings
from needrate.trainer.training import train
from support.scoring import scored

IDS = ["aB3x", "Ab3X", "007", "7", "1.1", "1.10", "12345678901234567891", "=1", "1,234"]
CODES = ["0316", "316", "xY", "Xy"]
TAGS = ["Comedy", "Children's", "Sci-Fi, hard", "é"]
SPELLINGS = [("1", "0"), ("true", "false"), ("Yes", "No"), ("t", "f")]


@cache
def model():
    """Every id, code, tag and flag changes its answer."""
    rows = []
    for n in range(4000):
        item, code, member = n % 9, n // 9 % 4, n // 36 % 2
        tags = [tag for at, tag in enumerate(TAGS) if (n // 72) >> at & 1]
        pleasure = item / 8 + code / 3 + member + sum(TAGS.index(tag) + 1 for tag in tags) / 6
        stars = 1 + (pleasure + n * 7919 % 101 / 50 > 2.8)
        likes = json.dumps(tags)
        member = SPELLINGS[n % 3][not member]
        rows.append(
            {
                "item": IDS[item],
                "store_id": CODES[code],
                "member": member,
                "likes": likes,
                "stars": stars,
            }
        )
    roles = Settings(rating="stars", product="item", tags=["likes"])
    return train(Table.from_dicts("t", rows), roles, measure=False)


profiles = st.fixed_dictionaries(
    {
        "item": st.sampled_from([*IDS, "new"]),
        "store_id": st.sampled_from([*CODES, None]),
        "member": st.sampled_from([True, False, None]),
        "likes": st.none() | st.lists(st.sampled_from([*TAGS, "new"]), unique=True),
    }
)


def test_the_model_tells_them_all_apart():
    columns = {condition for expert in model().document.experts for condition in expert.when}
    assert columns >= {"item", "store_id", "member", *(f"likes has {tag}" for tag in TAGS)}
    answers = model().predict([{"item": one, "member": True} for one in IDS])
    assert [answer["predictions"][0]["product"] for answer in answers] == IDS


@settings(max_examples=25)
@given(some=st.lists(profiles, min_size=1, max_size=6), flag=st.sampled_from(SPELLINGS))
def test_a_table_a_frame_an_event_and_a_collected_table_agree(tmp_path_factory, some, flag):
    folder, expected = tmp_path_factory.mktemp("forms"), model().predict(some)

    def streamed(events):
        answers = scored(*events, model=model())
        return [{name: answer[name] for name in ("unknown", "predictions")} for answer in answers]

    def from_file(path):
        batches, _ = read_events(path, None, FieldMapping(), ids=["item"])
        return streamed([message.content for batch in batches for message in batch])

    events = [{"profile": profile} for profile in some]
    assert streamed(events * 100)[: len(some)] == expected
    assert model().predict(pd.DataFrame(some)) == model().predict(pl.DataFrame(some)) == expected
    pl.DataFrame(some).write_parquet(folder / "t.parquet")
    assert from_file(folder / "t.parquet") == expected

    typed = pd.DataFrame(some)
    typed["member"] = [None if one["member"] is None else flag[not one["member"]] for one in some]
    typed["likes"] = [one["likes"] and "|".join(one["likes"]) for one in some]
    typed.to_csv(folder / "t.csv", index=False)
    assert from_file(folder / "t.csv") == expected

    ratings = [Interaction(f"c{n}", "", "rating", time=1, rating="2") for n in range(len(some))]
    builder = TableBuilder(model(), ratings)
    for number, profile in enumerate(some):
        builder.add_visit(f"c{number}", (0, 0, ""), ProfileEvent(profile))
    collected = builder.build()
    write_table(folder / "new.csv", collected.columns, collected.rows, collected.ids)
    assert from_file(folder / "new.csv") == expected
    cases = Cases.of(model(), Tables(read_table(folder / "new.csv", ids=["item"])))
    codes = Featurizer(model().document, model().catalogue).codes(some)
    assert (cases.levels == codes.clip(min=-1)).all()
