"""Table in, model out."""
