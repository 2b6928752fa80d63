"""Ratings coming back: the monitor, its counts in Redis, and collecting a training table."""
