"""Noting what a run waits for: `moments` keeps the happens-before relation, and `waits` feeds it."""
