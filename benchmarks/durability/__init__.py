"""Experiments on what the savers survive. docs/durability.md has the method and the results."""
