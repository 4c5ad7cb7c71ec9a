"""Latency and memory of a replayed app, each engine in its own child process."""
