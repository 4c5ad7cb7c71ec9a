"""Experiments on what the savers survive. reports/durability.md has the method and the results."""
