"""State schemas, the channels behind their keys, and message merging."""
