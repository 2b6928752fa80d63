"""Finds the few products of a large catalogue that are worth scoring in full."""
