"""The experts: which are necessary for a row, and how their evidence is fused."""
