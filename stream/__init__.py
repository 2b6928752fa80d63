"""The long-running programs, and the Kafka plumbing that they share."""
