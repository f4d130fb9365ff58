"""Commands that span several packages, as plain functions."""
