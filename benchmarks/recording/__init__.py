"""The latency that `record --run` adds to a server's requests."""
