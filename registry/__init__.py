"""Redis: immutable versions, what is deployed, its history, and watching for change."""
