"""The `paper` method of Jiang, Shang and Liu (2010)."""
