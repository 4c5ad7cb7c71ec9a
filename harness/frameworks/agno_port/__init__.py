"""The adapter for our own engine."""
