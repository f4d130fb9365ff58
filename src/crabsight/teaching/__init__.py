"""Teaching `general` new classes from a few crabs, without PyTorch."""
