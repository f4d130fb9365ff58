"""The line: from a camera to one result for each crab, over factory protocols."""
