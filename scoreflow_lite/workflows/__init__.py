"""Workflows: their operators, their grammar, and running them."""
