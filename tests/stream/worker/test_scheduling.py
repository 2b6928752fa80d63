from needrate.stream.worker.scheduling import Pace


def settled(pace, seconds_each):
    for _ in range(20):
        pace.note(pace.records, pace.records * seconds_each)
    return pace.records


def test_fetches_grow_to_what_a_tenth_of_a_second_affords():
    assert [settled(Pace(), each) for each in (1e-5, 2**-10, 1)] == [2000, 102, 1]


def test_a_request_shortens_them_at_once():
    settled(pace := Pace(), 2**-16)
    pace.hurry()
    assert pace.records == 262
