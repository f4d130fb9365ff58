"""Proposing labels with a model, and checking labels against one."""
