"""Keeps the store current from Kafka."""
