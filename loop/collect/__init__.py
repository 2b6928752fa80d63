"""`needrate collect`: from interactions and visits in Kafka to a table to train on."""
