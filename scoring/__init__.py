"""A batch of messages, and the stages that take each from raw bytes to an answer or a rejection."""
