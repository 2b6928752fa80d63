"""The worker: scores the input topic and HTTP requests."""
