"""The `fitted` method: experts and weights are chosen by likelihood."""
