"""From a message's bytes and key to an event, through any `--field` mapping."""
