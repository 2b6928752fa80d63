"""The monitor: joins interactions to what was served, counts them, and judges rollouts."""
