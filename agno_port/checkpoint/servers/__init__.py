"""The backends that talk to a server. Each imports its client library."""
