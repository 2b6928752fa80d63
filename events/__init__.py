"""The events that go in and come out, and their bytes."""
