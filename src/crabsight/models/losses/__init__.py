"""One loss for each model family, label assignment, and distillation."""
