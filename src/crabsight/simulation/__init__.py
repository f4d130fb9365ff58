"""Drawn crabs with exact truth. They test the software and say nothing about accuracy."""
