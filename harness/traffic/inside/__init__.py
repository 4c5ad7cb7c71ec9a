"""The recorder inside a process of the user's, which lives long and has many runs at once."""
