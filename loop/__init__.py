"""`needrate retrain`: from new ratings in Kafka to a rollout of a better model."""
