"""Learns reputations and tastes from what the experts leave unexplained."""
