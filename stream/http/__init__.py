"""A process's HTTP port: who may use it, and within which limits."""
