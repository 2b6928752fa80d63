"""`collect` and `retrain`: from interactions in Kafka to a table, and to a better model."""
