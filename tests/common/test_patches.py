from random import Random

from needrate.common.patches import layered, patched


def test_every_copy_stays_as_a_plain_copy_would():
    draw, cells = Random(0), [str(n) for n in range(50)]
    versions = [(cells, list(cells), {}, {})]
    for turn in range(200):
        cells, plain, mapping, wanted = draw.choice(versions[-3:])
        changes = {draw.randrange(len(plain) + 1): f"new {turn}" for _ in range(draw.randrange(3))}
        plain = [changes.get(at, cell) for at, cell in enumerate([*plain, None])]
        plain = list(filter(None, plain))
        versions.append(
            (patched(cells, changes), plain, layered(mapping, changes), wanted | changes)
        )
    for cells, plain, mapping, wanted in versions:
        assert list(cells) == [cells[at] for at in range(len(cells))] == plain
        assert (cells[-1], cells[3:60:7], dict(mapping)) == (plain[-1], plain[3:60:7], wanted)
