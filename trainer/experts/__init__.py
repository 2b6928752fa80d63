"""Learns experts and their weights, by the `fitted` method or the `paper` one."""
