"""The experiments of both papers, on any labelled photos."""
