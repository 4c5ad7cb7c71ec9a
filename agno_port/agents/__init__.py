"""Tools and agents, built on the public graph API."""
