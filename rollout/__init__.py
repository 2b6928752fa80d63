"""Who gets which model, and which one is better."""
