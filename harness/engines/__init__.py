"""Running a target in a child process and bringing back a trace."""
