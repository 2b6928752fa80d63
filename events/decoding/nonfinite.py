"""Python's `json` writes NaN and Infinity, which JSON does not have. They mean unknown."""

import re

_STRING_OR_NONFINITE = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|NaN|-?Infinity', re.DOTALL)


def with_nulls(content: bytes) -> bytes:
    """This is slow, so it is for content that has failed to decode.

    >>> with_nulls(b'[NaN, -Infinity, "NaN"]')
    b'[null, null, "NaN"]'
    """
    if b"NaN" not in content and b"Infinity" not in content:
        return content
    return _STRING_OR_NONFINITE.sub(lambda match: match[1] or b"null", content)
