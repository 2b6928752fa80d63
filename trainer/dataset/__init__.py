"""Turns a table into training examples: what each column is, the scale and the catalogue."""
