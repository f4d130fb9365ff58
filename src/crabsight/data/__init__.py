"""Labelled photos: reading label files, class roles and splits."""
