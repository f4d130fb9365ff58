"""Augmentation, assignment, losses and the training loop."""
