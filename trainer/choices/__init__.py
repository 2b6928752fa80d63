"""Learns what customers choose next."""
