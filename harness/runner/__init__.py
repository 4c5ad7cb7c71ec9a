"""Loading a target and running it in a child process."""
