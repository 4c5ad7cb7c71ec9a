"""A run's files, SQLite databases and standard output."""
