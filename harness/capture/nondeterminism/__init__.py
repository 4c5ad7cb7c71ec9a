"""The clock and randomness, which the app reads without making a call."""
