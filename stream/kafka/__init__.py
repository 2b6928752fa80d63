"""Kafka's clients: connecting, topics, producing and consuming. It knows no model."""
