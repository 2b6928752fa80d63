"""The events, and the one path from a raw event to its prediction or rejection."""
