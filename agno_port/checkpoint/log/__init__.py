"""The log that every saver of ours keeps, whatever it keeps it in."""
