"""A run's stream: its events, who makes them, and how they reach the reader."""
