"""`agno-port threads`: looking at saved threads, and moving them between savers."""
