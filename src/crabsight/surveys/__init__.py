"""Hatchery surveys: counts by sex, and the precocious share."""
