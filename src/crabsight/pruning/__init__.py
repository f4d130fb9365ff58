"""Narrowing a trained network."""
