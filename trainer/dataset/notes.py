"""What training tells the user."""

WARNING = "warning: "
"""Starts a note that asks for action."""
