from aiokafka.errors import for_code

from needrate.stream.kafka.private.aiokafka_fixes import InvalidRecord


def test_aiokafka_reads_the_completed_table():
    assert all(for_code(code).retriable for code in (2, 9, 13, 74, 75))
    assert for_code(87) is InvalidRecord and not InvalidRecord.retriable
