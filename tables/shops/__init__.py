"""Reads the exports of shop platforms as plain tables of orders and products."""
