"""Compares what is written today with what an earlier needrate wrote."""


def without_additions(today, released):
    """Today's JSON, less any fields that the release did not have."""
    if isinstance(today, dict) and isinstance(released, dict):
        return {
            key: without_additions(today[key], released[key]) for key in today.keys() & released
        }
    if isinstance(today, list) and isinstance(released, list) and len(today) == len(released):
        return list(map(without_additions, today, released))
    return today
