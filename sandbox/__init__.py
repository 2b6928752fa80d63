"""A real Kafka and Redis on loopback, sample data, and the demo."""
