"""Running a model file, without torch."""
