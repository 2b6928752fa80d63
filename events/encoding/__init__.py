"""From arrays of predictions to their JSON, a column at a time."""
